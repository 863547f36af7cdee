// Stays inside a restartable sequence until it is no longer traced. The kernel clears the pointer
// to the sequence when it finds the thread elsewhere, so seeing that from inside means a missed
// abort.
#include "tests/stress/restartable.h"

// Returns 1 if it was aborted, and 0 if it should have been.
int critical(struct rseq *area);
RESTARTABLE_FUNC(critical, "cmpq $0,8(%rdi)\n jne 1b");

static void tick(int sig, siginfo_t *info, void *context)
{
}

int main(void)
{
	pid_t supervisor = getppid();
	on_signal(SIGALRM, tick, 0);
	alarm_every(20000);
	while (__rseq_size && getppid() == supervisor)
		CHECK_EQ(critical(own_rseq_area()), 1);
	return ok("rseq_spinner");
}
