// Moves a stopped thread between our code and the program's own state.
//
// Signal handlers, snapshots, forked children and a detach see only the state outside: original
// addresses in every register, and the program's own GS.
#pragma once

#include "tracer/supervisor/process/state.h"

// Rebuilds the program's own state. Returns false if the thread must first run to a safepoint: it
// is in the middle of the agent, or at an instruction that a patch has cut off, where it could not
// go on without us.
bool thread_leave(struct thread *thread);
// Does the same, but at such an instruction too, as for its own fault.
bool thread_leave_here(struct thread *thread);
// Does the same for a thread that cannot run on. At worst, its state is that of its last hook.
void thread_leave_for_good(struct thread *thread);
// Puts a thread that is outside back under its engine, at the pc and with the registers that it now
// has.
void thread_enter(struct thread *thread);

bool thread_is_in_agent(const struct thread *thread);
// Any system call made there is the agent's own.
bool thread_is_on_agent_stack(const struct thread *thread);
bool thread_is_at_safepoint(const struct thread *thread);
