// Breakpoints as int3 instructions, handled wholly by the supervisor.
//
// A trap is never lifted to step over it, since other threads would slip past. Returns and indirect
// jumps are emulated; any other instruction runs from a stub in the unused end of a code page. The
// allocator's returns are found by following its code from each entry when that is first reached.
#pragma once

#include "tracer/supervisor/breakpoints/breakpoints.h"

// Gives up on the process if it cannot.
void trap_plant(struct space *space, struct breakpoint *breakpoint);
void traps_inherit(struct space *child, const struct space *parent);

// Call it at a SIGTRAP. Returns true if it was ours alone, and the thread is ready to go on.
bool handle_trap(struct thread *thread, const siginfo_t *info);
// Returns whether the thread has run one of our traps and not yet reported the signal.
bool trap_is_pending(struct thread *thread);

void follow_trapped_syscall(struct thread *thread, bool at_entry);
