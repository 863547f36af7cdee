// Begins tracing in an address space: after an exec, at an attach, and in new threads and children.
#pragma once

#include "tracer/supervisor/process/state.h"

// Chooses the engine and sets it up, or else has the process let go. All threads are frozen.
void install(struct thread *worker);

// Each of these has its thread in a PTRACE_EVENT_STOP.
void install_in_thread(struct thread *thread, struct thread *creator);
void install_in_child(struct thread *thread, const struct thread *parent);
