// Takes memory from the kernel in every way, each in a function of its own.
// flags: -D_GNU_SOURCE -fno-optimize-sibling-calls
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STEP __attribute__((noinline)) static
#define ANONYMOUS(size) NULL, (size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0

static const size_t page = 4096;
static volatile int rounds = 3;

static char *store(void *memory, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		((volatile char *)memory)[i * page] = 1;
	return memory;
}

// The middle two of its ten pages are given back.
STEP void with_a_hole(void)
{
	char *memory = store(mmap(ANONYMOUS(10 * page)), 10);
	for (int i = 0; i < 7; i++)
		(void)*(volatile char *)memory;
	munmap(memory + 4 * page, 2 * page);
}

// It takes the same address again and again, and leaves it to the next function.
STEP void given_back(void)
{
	for (int i = 0; i < rounds; i++)
		munmap(store(mmap(ANONYMOUS(20 * page)), 1), 20 * page);
}

STEP char *before_growth(void)
{
	return store(mmap(ANONYMOUS(20 * page)), 2);
}

STEP void grown(char *memory)
{
	store(mremap(memory, 20 * page, 3000 * page, MREMAP_MAYMOVE), 2500);
}

STEP void by_number(void)
{
	store((void *)syscall(SYS_mmap, ANONYMOUS(5 * page)), 1); // NOLINT: the call's result.
}

STEP void by_break(void)
{
	store(sbrk((intptr_t)(8 * page)), 3);
}

STEP void reserved(void)
{
	(void)!mmap(NULL, 1UL << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void *allocate(void *unused)
{
	free(store(malloc(1 << 20), 1));
	return unused;
}

int main(void)
{
	by_break();
	with_a_hole();
	given_back();
	grown(before_growth());
	by_number();
	reserved();
	// Neither the allocator's memory nor a thread's stack is the program's own.
	pthread_t thread;
	pthread_create(&thread, NULL, allocate, NULL);
	return pthread_join(thread, NULL);
}
