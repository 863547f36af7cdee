// Runs a thread on to a safepoint when it has stopped where its own state cannot be rebuilt.
//
// The thread runs with its signals blocked until the agent holds it at its safepoint. The agent is
// told the real mask first, and puts it back itself should the supervisor die.
#pragma once

#include "tracer/supervisor/process/thread.h"

// `signal` is the one that has stopped the thread, or NULL. It is delivered at the safepoint.
struct resumption safepoint_seek(struct thread *thread, const siginfo_t *signal);

// The rest is for a thread in THREAD_SEEKING.

// Call it at a PTRACE_EVENT_STOP or a system call stop. Only at the former may the state change: to
// THREAD_OUTSIDE at the safepoint, or to THREAD_LOST if the thread will never get there.
void safepoint_follow(struct thread *thread, bool at_event_stop);
// Call it at a signal. Returns true if the thread is now outside, and *signal is what it must be
// given. Otherwise the signal is blocked, so that passing it on puts it back into its queue.
bool safepoint_on_signal(struct thread *thread, siginfo_t *signal);
// Ends the run where the thread is, as when it has faulted.
void safepoint_cancel(struct thread *thread);

// Interrupts a seeking thread now and then, to see whether it is stuck.
void safepoint_check_deadline(struct thread *thread, int64_t now);
