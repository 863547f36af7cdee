// A signal handler forks, and both processes return from it into the interrupted loop.
// report: leaks
#include "stress.h"

static volatile pid_t child;

static void split(int sig, siginfo_t *info, void *context)
{
	child = _Fork();
}

int main(void)
{
	volatile long *cell = xmalloc(sizeof *cell);
	on_signal(SIGALRM, split, 0);
	for (int round = 0; round < 10; round++) {
		long spins = *cell = 0;
		child = -2;
		ualarm(500, 0);
		for (; child == -2; spins++)
			++*cell;
		CHECK_EQ(*cell, spins);
		churn(round, 50);
		if (child == 0)
			_exit(0);
		expect_exit(child, 0);
	}
	return ok("process_fork_in_handler");
}
