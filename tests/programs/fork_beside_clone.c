// Usage: fork_beside_clone forker-first|starter-first
// One thread forks while another starts a thread, with the supervisor stopped until both have. So
// it may map more into the parent, for the new thread, before it hears of a child that lacks that.
#include "tests/stress/stress.h"

enum { ROUNDS = 30 };
static pthread_barrier_t barrier;

static void *stay(void *arg)
{
	for (;;)
		pause();
}

static void *work(void *forks)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		if (forks)
			fork_and_churn();
		else
			start_thread(stay, 0);
		pthread_barrier_wait(&barrier);
	}
}

static pid_t find_supervisor(void)
{
	char status[4096] = "";
	CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof(status) - 1) > 0);
	pid_t supervisor = atoi(strstr(status, "TracerPid:") + strlen("TracerPid:"));
	CHECK(supervisor > 0);
	return supervisor;
}

int main(int argc, char **argv)
{
	int forker_first = strcmp(argv[1], "forker-first") == 0;
	pid_t supervisor = find_supervisor();
	pthread_barrier_init(&barrier, NULL, 3);
	start_thread(work, forker_first);
	start_thread(work, !forker_first);
	for (int round = 0; round < ROUNDS; round++) {
		// In the first round the threads still need the supervisor, to learn their stacks.
		kill(supervisor, round ? SIGSTOP : SIGCONT);
		pthread_barrier_wait(&barrier);
		usleep(5000);
		kill(supervisor, SIGCONT);
		pthread_barrier_wait(&barrier);
	}
	return ok("fork_beside_clone");
}
