// Threaded children die at arbitrary moments, by SIGKILL or by _exit in another thread.
// report: kills
#include "stress.h"

static void run_child(int round)
{
	static int never;
	for (int i = 0; i < 3; i++)
		start_thread(churn_until, (intptr_t)&never);
	churn(round, round * 10);
	if (round % 2)
		churn_until(&never);
	_exit(4);
}

int main(void)
{
	churn(0, 100);
	for (int round = 0; round < 20; round++) {
		int status, child = fork();
		if (child == 0)
			run_child(round);
		if (round % 2) {
			usleep((round - 1) * 300);
			CHECK_EQ(kill(child, SIGKILL), 0);
		}
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK_EQ(status, round % 2 ? SIGKILL : 4 << 8);
	}
	return ok("process_killed_children");
}
