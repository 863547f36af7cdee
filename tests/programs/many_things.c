// Usage: many_things KIND COUNT [DIRECTORY]
// Has COUNT things of a kind, and each of them allocates 4,321 bytes once:
//   pages      pages of code, made one after the other
//   libraries  the libraries 0.so, 1.so... of DIRECTORY, loaded one after the other
//   reloads    loads of its 0.so, each of which is undone before the next
//   children   forked children, which are all alive at once
//   programs   the same, but each runs this program anew
//   execs      runs of this program, one after the other
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : abort())

enum { PAGE = 4096, SIZE = 4321 };

typedef void *allocating_function(size_t size, void *(*allocate)(size_t));

static char **arguments;

static void make_pages(size_t count)
{
	// push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret
	static const char code[] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
	// Every other page stays data, so that the kernel cannot merge the mappings.
	char *page = mmap(NULL, 2 * count * PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (; count--; page += 2 * PAGE) {
		memcpy(page, code, sizeof(code));
		CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
		free(((allocating_function *)page)(SIZE, malloc));
	}
}

static void *call_library(size_t number)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%zu.so", arguments[3], number);
	void *library = dlopen(path, RTLD_NOW);
	CHECK(library);
	free(((allocating_function *)dlsym(library, "plugin"))(SIZE, malloc));
	return library;
}

static void load_libraries(size_t count)
{
	for (size_t i = 0; i < count; i++)
		call_library(i);
}

static void reload_library(size_t count)
{
	while (count--)
		dlclose(call_library(0));
}

// It tells the parent that it is ready, and lives until its input ends.
static void be_child(size_t count)
{
	free(malloc(SIZE));
	CHECK(write(STDOUT_FILENO, "", 1) == 1 && read(STDIN_FILENO, &count, 1) == 0);
	exit(0);
}

static void run_children(size_t count, bool execs)
{
	int ready[2], end[2], status;
	CHECK(pipe(ready) == 0 && pipe(end) == 0);
	for (size_t i = 0; i < count; i++) {
		if (fork() != 0)
			continue;
		dup2(end[0], STDIN_FILENO);
		dup2(ready[1], STDOUT_FILENO);
		close(end[1]);
		if (execs)
			execl(arguments[0], arguments[0], "child", "0", NULL);
		be_child(0);
	}
	close(ready[1]);
	for (size_t i = 0; i < count; i++)
		CHECK(read(ready[0], &status, 1) == 1);
	close(ready[0]);
	close(end[0]);
	close(end[1]);
	while (count--)
		CHECK(wait(&status) > 0 && status == 0);
}

static void fork_children(size_t count)
{
	run_children(count, false);
}

static void start_programs(size_t count)
{
	run_children(count, true);
}

static void repeat_program(size_t count)
{
	while (count--)
		run_children(1, true);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*make)(size_t count);
	} kinds[] = {
		{ "pages", make_pages },	{ "libraries", load_libraries },
		{ "reloads", reload_library },	{ "children", fork_children },
		{ "programs", start_programs }, { "execs", repeat_program },
		{ "child", be_child },
	};
	arguments = argv;
	// A signal would take a varying number of stops to deliver.
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	for (size_t i = 0; argc > 2 && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) == 0) {
			kinds[i].make(strtoul(argv[2], NULL, 10));
			return 0;
		}
	}
	return 2;
}
