// A child that allocates until it is told to quit, and whose progress its parent can see.
#pragma once
#include "stress.h"
#include <sys/prctl.h>

struct worker {
	pid_t pid;
	long progress, quit;
};

// Each step of its progress is so many allocations.
static inline struct worker *start_worker(int allocations)
{
	struct worker *worker = xmap(PAGE, RW, MAP_SHARED);
	churn(0, 3000);
	pid_t child = fork();
	CHECK(child >= 0);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (!LOAD(worker->quit))
			churn(ADD(worker->progress, 1), allocations);
		_exit(9);
	}
	worker->pid = child;
	return worker;
}

static inline void end_worker(struct worker *worker)
{
	STORE(worker->quit, 1);
	expect_exit(worker->pid, 9);
}
