// Lets a thread get on with its work when signals come faster than we can deliver them.
//
// A signal that finds the thread exactly where dozens before it did is put back, blocked, for a
// moment. The block ends before any system call could reveal it.
#pragma once

#include "tracer/supervisor/process/state.h"

// The thread is outside. Returns true if the signal is now blocked, so that passing it on puts it
// back.
bool flood_defers(struct thread *thread, const siginfo_t *info);
// Call it at any stop. It unblocks the signal with `now`, or when the moment is over.
void flood_relent(struct thread *thread, bool now);
void flood_check_deadline(struct thread *thread, int64_t now);
