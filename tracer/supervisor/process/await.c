// Waits for a thread's next wait status, with a deadline.
#include "tracer/supervisor/process/await.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tracer/base/procfs.h"

// Patience is counted in polls, so a time in which we were stopped ourselves is not held against
// the thread.
enum { POLL_NANOSECONDS = 20000000, MAX_POLLS = 500 };
enum { SPINNING_TIME = 50 }; // In microseconds. Waking from sleep takes longer than most calls do.

enum await_outcome await_thread(struct supervisor *supervisor, pid_t tid, int *ret_status)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	// The signal that this takes may have been meant for the main loop.
	supervisor->has_stops = true;
	int64_t start = g_get_monotonic_time(), next_poll = start + POLL_NANOSECONDS / 1000;
	for (int polls = 0; polls < MAX_POLLS;) {
		pid_t found = waitpid(tid, ret_status, __WALL | WNOHANG);
		if (found)
			return found > 0 ? AWAIT_STATUS : AWAIT_DEAD;
		if (contention_allows_polling(&supervisor->contention) &&
		    g_get_monotonic_time() - start < SPINNING_TIME)
			continue;
		sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = POLL_NANOSECONDS });
		int64_t now = g_get_monotonic_time();
		if (now < next_poll)
			continue;
		if (proc_is_zombie(tid))
			return waitpid(tid, ret_status, __WALL | WNOHANG) > 0 ? AWAIT_STATUS
									      : AWAIT_DEAD;
		next_poll = now + POLL_NANOSECONDS / 1000;
		polls++;
	}
	return AWAIT_TIMEOUT;
}

void limit_lifetime(unsigned seconds)
{
	sigset_t timer;
	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	(void)signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &timer, NULL);
	alarm(seconds);
}
