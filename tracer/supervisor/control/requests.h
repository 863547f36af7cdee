// Answers what the agents ask through their mailboxes.
#pragma once

#include "tracer/supervisor/process/state.h"

// Returns true if there was a request.
bool serve_requests(struct supervisor *supervisor);
// At a PTRACE_EVENT_STOP, makes the system calls that the thread has asked for.
void serve_memory(struct thread *thread);
// Call before a child inherits the regions. Otherwise each child of a parent that has not allocated
// yet would have its own copy of the allocator.
void share_allocator_code(struct space *parent);
