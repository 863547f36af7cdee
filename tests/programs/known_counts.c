// Usage: known_counts SCENARIO
// Makes a known number of accesses to the block from make_counted(), under trying conditions, and
// prints the number of loads, which is also the number of stores.
#include "tests/stress/stress.h"

enum { THREADS = 4, UPDATES = 500000 };
static long *block;
static volatile long ticks;

NOINLINE static void make_counted(void)
{
	block = aligned_alloc(PAGE, PAGE);
}

static void *update(void *times)
{
	for (long i = 0; i < (long)times; i++)
		ADD(block[i % 8], 1);
	return NULL;
}

static long contention(void)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(update, UPDATES);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	return THREADS * UPDATES;
}

static long short_lived_threads(void)
{
	for (int i = 0; i < 200; i++)
		join_thread(start_thread(update, 50));
	return 200 * 50;
}

static void tick(int sig, siginfo_t *info, void *context)
{
	update((void *)3);
	if (++ticks == 1000)
		alarm_every(0);
}

static long timer_storm(void)
{
	long updates = 0;
	on_signal(SIGALRM, tick, 0);
	alarm_every(200);
	for (; ticks < 1000; updates += 100 + 1000) {
		long *to = block, *from = block + 256, count = 1000;
		update((void *)100);
		__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
	}
	mask_signal(SIG_BLOCK, SIGALRM);
	return updates + 3 * ticks;
}

static void unprotect(int sig, siginfo_t *info, void *context)
{
	protect(block, PAGE, RW);
}

// An instruction that faults and runs again is executed once.
static long resumed_faults(void)
{
	on_signal(SIGSEGV, unprotect, 0);
	for (int i = 0; i < 200; i++) {
		protect(block, PAGE, i % 2 ? PROT_NONE : PROT_READ);
		update((void *)2);
	}
	return 200 * 2;
}

// Neither the kernel's accesses, nor a forked child's, nor those after free belong to the block.
static long bystanders(void)
{
	CHECK_EQ(read(open("/dev/zero", O_RDONLY), block, PAGE), PAGE);
	update((void *)10);
	pid_t child = fork();
	if (child == 0)
		_exit(update((void *)77) != NULL);
	expect_exit(child, 0);
	free(block);
	KEEP(LOAD(block[100]));
	return 10;
}

// A branch leads far ahead, between two accesses that would otherwise share a probe.
static long far_branch(void)
{
	long rounds = 100;
	__asm__ volatile("1: test $1, %0; jnz 3f; jmp 2f\n"
			 "2: .fill 200, 1, 0x90\n"
			 "addq $1, (%1)\n"
			 "3: addq $1, 8(%1)\n"
			 "sub $1, %0; jnz 1b"
			 : "+a"(rounds)
			 : "d"(block)
			 : "memory");
	return 100 + 50;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*run)(void);
	} scenarios[] = {
		{ "contention", contention },	{ "short_lived_threads", short_lived_threads },
		{ "timer_storm", timer_storm }, { "resumed_faults", resumed_faults },
		{ "bystanders", bystanders },	{ "far_branch", far_branch },
	};
	size_t scenario = 0;
	while (strcmp(scenarios[scenario].name, argv[1]) != 0)
		scenario++;
	make_counted();
	printf("%ld\n", scenarios[scenario].run());
	return 0;
}
