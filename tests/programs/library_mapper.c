// Usage: library_mapper INTACT [DAMAGED]...
// Maps each damaged copy of self_contained.c as the intact one's headers say, so that no loader can
// refuse it, and runs it in a child, which may crash. Exits with 7.
#include "tests/stress/stress.h"
#include <dlfcn.h>
#include <elf.h>

static void map_and_run(const Elf64_Ehdr *header, const char *path)
{
	const Elf64_Phdr *segments = (const void *)((const char *)header + header->e_phoff);
	char *base = xmap(16 * PAGE, PROT_NONE, MAP_PRIVATE);
	int fd = open(path, O_RDONLY);
	for (const Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++) {
		size_t skew = each->p_vaddr % PAGE;
		if (each->p_type == PT_LOAD)
			CHECK(mmap(base + each->p_vaddr - skew, each->p_filesz + skew,
				   each->p_flags & PF_X ? RX : RW, MAP_PRIVATE | MAP_FIXED, fd,
				   each->p_offset - skew) != MAP_FAILED);
	}
	// This has the tracer look for new modules.
	dlclose(dlopen("libm.so.6", RTLD_LAZY));
	((void (*)(void *(*)(size_t)))(base + header->e_entry))(malloc);
}

int main(int argc, char **argv)
{
	const Elf64_Ehdr *header =
		mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
	for (int i = 1; i < argc; i++) {
		if (fork() == 0) {
			map_and_run(header, argv[i]);
			_exit(0);
		}
		wait(NULL);
	}
	return 7;
}
