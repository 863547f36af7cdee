// The program makes itself undumpable, as key agents do, and goes on to new code and threads.
// report: root sandbox
#include "stress.h"
#include <sys/prctl.h>

int main(void)
{
	int stop = 1;
	CHECK_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
	churn(0, 1000);
	join_thread(start_thread(churn_until, (intptr_t)&stop));
	fork_and_churn();
	CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
	return ok("not_dumpable");
}
