// Allocator calls that a signal handler has interrupted.
#pragma once

#include "tracer/supervisor/process/state.h"

// Call it at the stop that follows a delivery. If a handler has begun inside the allocator, that
// call is set aside until the handler returns.
void suspend_calls(struct thread *thread);
void follow_suspensions(struct thread *thread, bool at_entry);
