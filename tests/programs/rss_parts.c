// Makes resident memory of known sizes, as its argument says. It then says "ready", and ends with
// its input.
// flags: -D_GNU_SOURCE -fno-optimize-sibling-calls
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STEP __attribute__((noinline))

enum { MIB = 1 << 20, PAGE = 4096, THREADS = 8, BLOCK = 32 << 10, STACK_USED = 4 * MIB };

static void *volatile kept[4096];
static int kept_count;
static pthread_barrier_t all_done, all_full;

static void keep(void *block)
{
	kept[__atomic_fetch_add(&kept_count, 1, __ATOMIC_RELAXED)] = block;
}

static void *touch(void *memory, size_t size)
{
	for (size_t i = 0; i < size; i += PAGE)
		((volatile char *)memory)[i] = 1;
	return memory;
}

static void read_pages(const volatile char *memory, size_t size)
{
	for (size_t i = 0; i < size; i += PAGE)
		(void)memory[i];
}

STEP static void *map_table(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

STEP static void pin(void)
{
	keep(touch(malloc(2000), 2000));
}

// The list runs through the blocks themselves.
static void **fill(size_t total, size_t size)
{
	void **list = NULL;
	for (size_t i = 0; i < total / size; i++) {
		void **block = touch(malloc(size), size);
		*block = list;
		list = block;
	}
	return list;
}

static void drain(void **list)
{
	for (void **next; list; list = next) {
		next = *list;
		free(list);
	}
}

static void *idle(void)
{
	pthread_barrier_wait(&all_done);
	for (;;)
		pause();
}

static void *use_stack(void *unused)
{
	char frame[STACK_USED];
	touch(frame, sizeof(frame));
	return unused ?: idle();
}

static void *use_arena(void *size)
{
	void **list = fill(8 * MIB, (size_t)size);
	pin();
	pthread_barrier_wait(&all_full);
	drain(list);
	return idle();
}

static void run_threads(void *(*function)(void *), void *argument)
{
	pthread_barrier_init(&all_full, NULL, THREADS);
	pthread_barrier_init(&all_done, NULL, THREADS + 1);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_USED + MIB / 4);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&(pthread_t){ 0 }, &attributes, function, argument);
	pthread_barrier_wait(&all_done);
}

// 48 MiB live, 40 free, 24 mapped, 32 in stacks and 16 in a file, beside much that is not resident.
static void make_all_parts(void)
{
	run_threads(use_stack, NULL);
	keep(fill(32 * MIB, BLOCK));
	keep(touch(malloc(64 * MIB), 16 * MIB));
	void **list = fill(40 * MIB, BLOCK);
	pin();
	drain(list);
	char *table = touch(map_table(88 * MIB), 24 * MIB);
	read_pages(table + 32 * MIB, 32 * MIB);
	int file = memfd_create("data", 0);
	if (ftruncate(file, 16 * MIB) == 0)
		read_pages(mmap(NULL, 16 * MIB, PROT_READ, MAP_SHARED, file, 0), 16 * MIB);
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "arenas"))
		run_threads(use_arena, (void *)strtoul(argv[2], NULL, 0)); // NOLINT: a size.
	else if (argc > 1)
		touch(map_table(64 * MIB), 64 * MIB);
	else
		make_all_parts();
	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		return 1;
	while (read(STDIN_FILENO, &(char){ 0 }, 1) > 0)
		continue;
	return 0;
}
