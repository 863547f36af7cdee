// Allocates on stacks of nonsense: addresses anywhere in code, signal frames, loops and wild
// pointers. An argument changes the seed.
// report: leaks
#include "stress.h"
#include <sys/auxv.h>

enum { STACKS = 100, STACK_SIZE = 16 * PAGE, FORGED_WORDS = 256 };

// Its unwind information says that `top` holds its return address.
void *allocate_below(size_t size, uint64_t *top, uint64_t frame_pointer);
ASM_FUNC(allocate_below, ".cfi_startproc\n push %rbx\n push %rbp\n mov %rsp,%rbx\n"
			 "mov %rsi,%rsp\n mov %rdx,%rbp\n call malloc@PLT\n"
			 "mov %rbx,%rsp\n pop %rbp\n pop %rbx\n ret\n .cfi_endproc");

static uint64_t signal_return_address(void)
{
	struct sigaction action;
	signal(SIGUSR2, SIG_DFL);
	sigaction(SIGUSR2, NULL, &action);
	return (uintptr_t)action.sa_restorer;
}

static uint64_t forge(uint64_t *seed, const uint64_t *top, uint64_t signal_return)
{
	uint64_t noise = next_random(seed) >> 8;
	const uint64_t choices[] = {
		(uintptr_t)qsort + noise % (1 << 20),
		(uintptr_t)qsort + noise % (1 << 20),
		(uintptr_t)allocate_below + noise % 64,
		getauxval(AT_BASE) + noise % (1 << 18),
		getauxval(AT_SYSINFO_EHDR) + noise % (2 * PAGE),
		signal_return,
		(uintptr_t)(top + noise % FORGED_WORDS),
		(uintptr_t)top + noise % (8 * FORGED_WORDS),
		next_random(seed) >> noise % 64,
		-(noise % 16),
	};
	return choices[(next_random(seed) >> 16) % (sizeof choices / sizeof *choices)];
}

int main(int argc, char **argv)
{
	uint64_t seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
	uint64_t signal_return = signal_return_address();
	char *stack = xmap(STACK_SIZE + PAGE, RW, MAP_PRIVATE);
	uint64_t *top = (uint64_t *)(stack + STACK_SIZE) - FORGED_WORDS;
	protect(stack + STACK_SIZE, PAGE, PROT_NONE);
	for (int round = 0; round < STACKS; round++) {
		for (int i = 0; i < FORGED_WORDS; i++)
			top[i] = forge(&seed, top, signal_return);
		CHECK(allocate_below(24, top, forge(&seed, top, signal_return)));
	}
	return ok("stack_forged");
}
