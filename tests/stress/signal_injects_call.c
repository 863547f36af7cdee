// As Go's scheduler does, a timer's handler makes the interrupted code call a function.
// report: leaks
#include "stress.h"

extern const char sum_end[];
volatile long injections;

long sum(const long *cells, long count);
ASM_FUNC(sum, "xor %r10d,%r10d\n"
	      "1: mov -8(%rdi,%rsi,8),%r11\n add %r11,%r10\n dec %rsi\n jnz 1b\n"
	      "mov %r10,%rax\n sum_end: ret");

void injected(void);
ASM_FUNC(injected, "pushf\n incq injections(%rip)\n popf\n ret");

static void preempt(int sig, siginfo_t *info, void *context)
{
	if (REG(context, RIP) < (greg_t)sum || REG(context, RIP) > (greg_t)sum_end)
		return;
	REG(context, RSP) -= 8;
	*(greg_t *)REG(context, RSP) = REG(context, RIP);
	REG(context, RIP) = (greg_t)injected;
}

int main(void)
{
	enum { CELLS = 10000 };
	long *cells = xmalloc(CELLS * sizeof *cells);
	for (int i = 0; i < CELLS; i++)
		cells[i] = i;
	on_signal(SIGALRM, preempt, 0);
	alarm_every(300);
	while (injections < 300)
		CHECK_EQ(sum(cells, CELLS), CELLS * (CELLS - 1) / 2);
	alarm_every(0);
	return ok("signal_injects_call");
}
