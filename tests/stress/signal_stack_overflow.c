// Runaway recursion is caught on an alternate stack, at an instruction of the recursing function.
// report: leaks
#include "stress.h"

extern const char recurse_end[];
static sigjmp_buf out;

void recurse(long *depth);
ASM_FUNC(recurse, "incq (%rdi)\n call recurse\n recurse_end: ud2");

static void overflowed(int sig, siginfo_t *info, void *context)
{
	CHECK_EQ(REG(context, RIP), recurse_end - 5);
	CHECK_EQ(info->si_addr, REG(context, RSP) - 8);
	churn(0, 20);
	siglongjmp(out, 1);
}

int main(void)
{
	enum { ALTERNATE = 64 * 1024 };
	stack_t stack = { .ss_sp = xmalloc(ALTERNATE), .ss_size = ALTERNATE };
	long *depth = calloc(3, sizeof *depth);
	lower_limit(RLIMIT_STACK, 1 << 20);
	CHECK_EQ(sigaltstack(&stack, NULL), 0);
	on_signal(SIGSEGV, overflowed, SA_ONSTACK);
	for (volatile int round = 0; round < 3; round++) {
		if (!sigsetjmp(out, 1))
			recurse(&depth[round]);
		CHECK_EQ(depth[round], depth[0]);
	}
	return ok("signal_stack_overflow");
}
