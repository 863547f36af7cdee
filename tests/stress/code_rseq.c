// A restartable sequence that a signal interrupts resumes at its abort handler, or else the
// kernel seems to have none.
#include "restartable.h"

static volatile int interrupted;

// Spins in a critical section. Returns 1 if it was aborted, 0 if it lived to see `*interrupted`.
int critical(struct rseq *area, volatile int *interrupted);
RESTARTABLE_FUNC(critical, "movl $0,(%rsi)\n 5: cmpl $0,(%rsi)\n je 5b");

static void tick(int sig, siginfo_t *info, void *context)
{
	interrupted = 1;
}

int main(void)
{
	on_signal(SIGALRM, tick, 0);
	alarm_every(1000);
	for (int round = 0; __rseq_size && round < 50; round++)
		CHECK_EQ(critical(own_rseq_area(), &interrupted), 1);
	alarm_every(0);
	churn(0, 100);
	return ok("code_rseq");
}
