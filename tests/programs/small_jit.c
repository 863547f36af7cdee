// Generates three copies of one function and one of another, each of which allocates, and names
// them in its perf map. With an argument it writes the map only as it exits, as Java does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// push %rbp; mov %rsp, %rbp; call *%rsi; movb $1, (%rax); pop %rbp; ret
static const char code[] = "\x55\x48\x89\xe5\xff\xd6\xc6\x00\x01\x5d\xc3";
static const char *const names[] = {
	"JS:~grow /my app/main.js:12:3",
	"JS:^grow /my app/main.js:12:3",
	"JS:*grow /my app/main.js:12:3",
	"py::Table.load:/app/table.py",
};

int main(int argc, char **argv)
{
	(void)argv;
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
#ifdef UNNAMED
	strcpy(path, "/dev/null");
#endif
	FILE *map = fopen(path, "w");
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fprintf(map, "not a line\n%lx 1000 code that was here before\n", (unsigned long)page);
	for (volatile size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		char *copy = memcpy(page + 64 * i, code, sizeof(code));
		fprintf(map, "%p %zx %s\n", (void *)copy, sizeof(code), names[i]);
		if (argc == 1)
			fflush(map);
		((void (*)(size_t, void *(*)(size_t)))copy)(100, malloc);
	}
	return fclose(map);
}
