// Crashes in the way that its argument names, inside the function of that name.
// flags: -D_GNU_SOURCE -w -fno-optimize-sibling-calls
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTBEGIN: every fault here is meant.
#define STEP __attribute__((noinline)) static

enum { PAGE = 4096, LARGE = 1 << 20 };

static char *volatile block;
static volatile int zero;

STEP void allocate(size_t size)
{
	block = malloc(size);
}

STEP void release(void)
{
	free(block);
}

STEP void null_store(void)
{
	block[24] = 1; // null store
}

STEP void null_call(void)
{
	((void (*)(void))block)();
}

STEP void wild_load(void)
{
	block = (char *)0xdeadbeefdeadbe00;
	zero = block[8];
}

STEP void after_free(void)
{
	allocate(LARGE);
	printf("%p\n", block);
	release();
	block[200000] = 1;
}

static char *page_of(char *address)
{
	return (char *)((uintptr_t)address & -PAGE);
}

// The block ends 8 bytes before the end of its mapping, and the page after that is shut.
STEP void overrun(void)
{
	// The block comes just below this, so that its guard page replaces nothing that is in use.
	mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	allocate(LARGE - 24);
	mmap(page_of(block) + LARGE, PAGE, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
	     0);
	for (size_t i = LARGE - 100;; i++)
		block[i] = 1;
}

STEP void read_only(void)
{
	allocate(LARGE);
	mprotect(page_of(block) + PAGE, PAGE, PROT_READ);
	block[5000] = 1;
}

STEP void in_library(void)
{
	zero = (int)strlen(block);
}

STEP void aborts(void)
{
	abort();
}

STEP void divides(void)
{
	zero = getpid() / zero;
}

STEP void illegal(void)
{
	__builtin_trap();
}

STEP void recurses(void)
{
	volatile char frame[512];
	recurses();
	frame[0] = 0;
}

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

STEP void reraises(void)
{
	signal(SIGSEGV, raise_again);
	null_store();
}

static void leave(int number)
{
	_exit(0);
}

STEP void survives(void)
{
	signal(SIGSEGV, leave);
	null_store();
}

STEP void terminated(void)
{
	raise(SIGTERM);
}

static void *worker(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	dprintf(STDOUT_FILENO, "%d\n", gettid());
	null_store();
	return unused;
}

STEP void in_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
}

#define WHEN(name)                   \
	if (!strcmp(argv[1], #name)) \
	name()

int main(int argc, char **argv)
{
	setbuf(stdout, NULL);
	WHEN(null_store);
	WHEN(null_call);
	WHEN(wild_load);
	WHEN(after_free);
	WHEN(overrun);
	WHEN(read_only);
	WHEN(in_library);
	WHEN(aborts);
	WHEN(divides);
	WHEN(illegal);
	WHEN(recurses);
	WHEN(reraises);
	WHEN(survives);
	WHEN(terminated);
	WHEN(in_thread);
	return 1;
}
// NOLINTEND
