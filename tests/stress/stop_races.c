// Stop and continue signals that follow each other closely leave a child as the last one says.
#include "worker_child.h"

enum { ROUNDS = 150, PATIENCE = 20000 };

static struct worker *worker;

static void expect_running(void)
{
	long seen = LOAD(worker->progress);
	for (int i = 0; i < PATIENCE && LOAD(worker->progress) < seen + 3; i++)
		usleep(100);
	CHECK(LOAD(worker->progress) >= seen + 3);
}

static void expect_stopped(pid_t child)
{
	int status = 0;
	for (int i = 0; i < PATIENCE && !waitpid(child, &status, WUNTRACED | WNOHANG); i++)
		usleep(100);
	CHECK(WIFSTOPPED(status));
	long seen = LOAD(worker->progress);
	usleep(300);
	CHECK_EQ(LOAD(worker->progress), seen);
}

// The gap sweeps over the time that a tracer takes to pass a signal on.
static void send_both(pid_t child, int first, int second, int round)
{
	kill(child, first);
	for (volatile int i = 0; i < round * 400; i++)
		;
	kill(child, second);
}

int main(void)
{
	worker = start_worker(5);
	pid_t child = worker->pid;
	for (int round = 0; round < ROUNDS; round++) {
		send_both(child, round % 2 ? SIGSTOP : SIGTSTP, SIGCONT, round);
		expect_running();
		for (int i = 0; i < 2; i++) {
			send_both(child, SIGCONT, SIGSTOP, round);
			expect_stopped(child);
		}
		kill(child, SIGCONT);
		expect_running();
	}
	end_worker(worker);
	return ok("stop_races");
}
