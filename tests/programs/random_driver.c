// Usage: random_driver ROUNDS [storm]
// Runs the sequences that tests/random_code.py generates, optionally under a timer's signals, and
// prints a digest of the registers, flags and memory that each leaves.
// With IDLE_THREAD in its environment, it first becomes a process that has had threads.
// flags: -Wl,-z,now
#include "arena.h"

extern void (*const sequences[])(void);
char *heap;
uint64_t registers[17]; // By number; then the flags.
uint64_t globals[32];
static volatile int timer_expired;

static void tick(int sig, siginfo_t *info, void *context)
{
	timer_expired = 1;
}

static uint64_t digest(uint64_t state, const uint64_t *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof *words; i++) {
		state ^= words[i];
		state = next_random(&state);
	}
	return state;
}

static void *idle(void *unused)
{
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t state = 1;
	long rounds = atol(argv[1]);
	pthread_t thread;
	if (getenv("IDLE_THREAD"))
		CHECK(!pthread_create(&thread, NULL, idle, NULL) && !pthread_join(thread, NULL));
	on_signal(SIGALRM, tick, SA_RESTART);
	heap = make_arena();
	timer_expired = argc > 2;

	for (int i = 0; sequences[i]; i++) {
		for (long round = 0; round < rounds; round++) {
			// A periodic timer could outpace a slow machine, and stall the program.
			if (timer_expired) {
				timer_expired = 0;
				ualarm(20, 0);
			}
			for (int reg = 0; reg < 16; reg++)
				registers[reg] = next_random(&state);
			sequences[i]();
			state = digest(state, registers, sizeof registers);
		}
		state = digest(state, globals, sizeof globals);
		// The sequences stay near one page boundary.
		state = digest(state, (uint64_t *)(heap + PAGE - 256), 512);
		printf("sequence%d %016lx\n", i, state);
	}
	return 0;
}
