// Asks for jobs, and begins to stop the threads for them. The supervisor runs them once all have.
#pragma once

#include "tracer/supervisor/process/state.h"

void space_request(struct space *space, enum job job);
// Lets the process go. `reason` completes "Tracing stopped because".
void space_give_up(struct space *space, const char *reason);

// Does nothing if this is no time for it.
void begin_freeze(struct space *space);
