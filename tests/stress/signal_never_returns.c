// A timer's handler leaves a heap-bound loop by siglongjmp, hundreds of times over.
// report: leaks
#include "stress.h"

static sigjmp_buf out;

static void leave(int sig, siginfo_t *info, void *context)
{
	siglongjmp(out, 1);
}

int main(void)
{
	volatile long *cells = calloc(2, sizeof *cells);
	on_signal(SIGALRM, leave, 0);
	for (volatile int round = 0; round < 300; round++) {
		if (!sigsetjmp(out, 1)) {
			ualarm(20 + round, 0);
			for (;;) {
				cells[0]++;
				cells[1]++;
			}
		}
		CHECK(cells[0] == cells[1] || cells[0] == cells[1] + 1);
		cells[1] = cells[0];
		churn(round, 5);
	}
	return ok("signal_never_returns");
}
