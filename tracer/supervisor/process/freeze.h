// Asks for jobs, and begins to stop the threads for them. The supervisor runs them once all have.
#pragma once

#include "tracer/supervisor/process/state.h"

void space_request(struct space *space, enum job job);
// Lets the process go. `reason` completes "Tracing stopped because".
void space_give_up(struct space *space, const char *reason);
// Gives up on the process without waiting for this thread; see THREAD_LOST.
void thread_lose(struct thread *thread, const char *reason);

// Does nothing if this is no time for it.
void begin_freeze(struct space *space);
// Loses the threads that have kept the jobs waiting too long by sleeping in the kernel. Returns
// true if such a sleeper holds up the freeze, so that the others should run on for a while.
bool freeze_is_stalled(struct space *space);
