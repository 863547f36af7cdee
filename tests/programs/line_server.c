// A worker thread allocates, and echoes stdin byte by byte. Before the echo, 'e' makes the main
// thread exit, 'v' makes it sleep in the kernel until the next 'w', and 't' allocates under a
// flood of timer signals and checks the mask afterwards.
#define _GNU_SOURCE
#include <semaphore.h>

#include "tests/stress/stress.h"

static sem_t ordered;
static char order;
static int wake[2];
static volatile long ticks;

static void tick(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info, (void)context;
	ticks++;
}

static void allocate_under_timer(void)
{
	sigset_t mask;
	mask_signal(SIG_UNBLOCK, SIGALRM);
	alarm_every(40);
	CHECK_EQ(write(1, "\n", 1), 1);
	for (ticks = 0; ticks < 3000;)
		free(xmalloc(48));
	alarm_every(0);
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < NSIG; number++)
		CHECK(sigismember(&mask, number) != 1);
}

NOINLINE static void *serve(void *main_thread)
{
	for (char byte; read(0, &byte, 1) == 1; CHECK(write(1, &byte, 1) == 1)) {
		free(xmalloc(50));
		if (byte == 'e' || byte == 'v') {
			order = byte;
			sem_post(&ordered);
		}
		if (byte == 'e')
			join_thread((pthread_t)main_thread);
		if (byte == 'w')
			CHECK_EQ(write(wake[1], "", 1), 1);
		if (byte == 't')
			allocate_under_timer();
	}
	exit(ok("line_server"));
}

// A parent waits for its vfork child without hearing signals or ptrace.
static int wait_to_be_woken(void *unused)
{
	char byte;
	return read(wake[0], &byte, 1) != 1 || unused;
}

int main(void)
{
	static char stack[1 << 16];
	CHECK_EQ(pipe(wake), 0);
	sem_init(&ordered, 0, 0);
	on_signal(SIGALRM, tick, SA_RESTART);
	mask_signal(SIG_BLOCK, SIGALRM);
	start_thread(serve, (intptr_t)pthread_self());
	while (sem_wait(&ordered) == 0 && order == 'v')
		expect_exit(
			clone(wait_to_be_woken, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL),
			0);
	pthread_exit(NULL);
}
