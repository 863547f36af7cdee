// Begins tracing in an address space: after an exec, at an attach, and in new threads and children.
#pragma once

#include "tracer/supervisor/process/state.h"

// Chooses the engine and sets it up, or else has the process let go. All threads are frozen.
void install(struct thread *worker);
// An attach that cannot begin is refused; any other process runs on untraced.
void install_decline(struct space *space, const char *cause);

// Each of these has its thread in a PTRACE_EVENT_STOP.
void install_in_thread(struct thread *thread, struct thread *creator);
void install_in_child(struct thread *thread, const struct thread *parent);
