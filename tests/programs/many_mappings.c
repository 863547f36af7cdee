// Usage: many_mappings pages COUNT | libraries COUNT DIRECTORY
// Makes COUNT pages of code or loads COUNT libraries, one after the other, and calls each.
// Then it prints how many bytes its tracer has read.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

typedef void *allocating_function(size_t size, void *(*allocate)(size_t));

static allocating_function *make_page(char *page)
{
	// push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret
	static const char code[] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
	memcpy(page, code, sizeof(code));
	return mprotect(page, PAGE, PROT_READ | PROT_EXEC) ? NULL : (allocating_function *)page;
}

static allocating_function *load_library(const char *directory, size_t number)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%zu.so", directory, number);
	return (allocating_function *)dlsym(dlopen(path, RTLD_NOW), "plugin");
}

static unsigned long number_after(const char *field, const char *path)
{
	char text[4096] = "";
	FILE *file = fopen(path, "r");
	if (!file || !fread(text, 1, sizeof(text) - 1, file))
		exit(1);
	fclose(file);
	return strtoul(strstr(text, field) + strlen(field), NULL, 10);
}

int main(int argc, char **argv)
{
	size_t count = strtoul(argv[2], NULL, 10);
	// Every other page stays data, so that the kernel cannot merge the mappings.
	char *pages = mmap(NULL, 2 * count * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < count; i++)
		free((argc > 3 ? load_library(argv[3], i)
			       : make_page(pages + 2 * i * PAGE))(4321, malloc));
	char path[64];
	snprintf(path, sizeof(path), "/proc/%lu/io",
		 number_after("TracerPid:", "/proc/self/status"));
	printf("%lu\n", number_after("rchar:", path));
	return 0;
}
