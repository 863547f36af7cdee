// The recorder as the supervisor hosts it, for threads whose breakpoints are traps.
#pragma once

#include "tracer/supervisor/process/state.h"

struct trap_recorder {
	struct recorder recorder;
	struct thread *thread;
};

// The thread has a channel. This always succeeds.
bool trap_recorder_attach(struct thread *thread);
