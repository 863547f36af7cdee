// Hides the EINTR that a ptrace stop causes in calls that the kernel never restarts.
//
// The kernel does not say how much of a timeout was left, so it counts again from the first
// interruption: a call ends at most one timeout late, however often it is interrupted.
#pragma once

#include "tracer/supervisor/process/state.h"

// Call it at any stop on the way out of a system call. A signal handler still causes EINTR.
void restart_if_interrupted(struct thread *thread);
// Interrupts a restarted call whose time is up.
void restart_check_deadline(struct thread *thread, int64_t now);
