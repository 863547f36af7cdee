// Waits for one thread in the middle of an operation, but never for long.
#pragma once

#include "tracer/supervisor/process/state.h"

enum await_outcome {
	AWAIT_STATUS,
	AWAIT_DEAD, // It has died unreported, as a killed leader does until its threads are let go.
	AWAIT_TIMEOUT,
};

enum await_outcome await_thread(struct supervisor *supervisor, pid_t tid, int *ret_status);

// A child of the supervisor calls this to be killed after this time.
void limit_lifetime(unsigned seconds);
