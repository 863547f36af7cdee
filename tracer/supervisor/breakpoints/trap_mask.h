// Keeps the program's view of SIGTRAP intact while traps are in use.
//
// A trap that is hit while SIGTRAP is blocked or ignored resets its handler. So SIGTRAP is really
// blocked only during system calls and signal deliveries, the only times that the mask can be seen.
#pragma once

#include "tracer/supervisor/process/state.h"

void trap_mask_read_action(struct space *space);
// Undoes what traps have done to an ignored SIGTRAP. `worker` is in a PTRACE_EVENT_STOP.
void trap_mask_restore_action(struct thread *worker);

// Before the thread runs its own code, and before it is left to the kernel.
void trap_mask_lift(struct thread *thread);
void trap_mask_impose(struct thread *thread);
void trap_mask_follow_syscall(struct thread *thread, bool at_entry);

// Sends the stopped thread a SIGTRAP that another has meant for it, unless one is pending.
void trap_mask_send_owed(struct thread *thread);
// Returns whether we sent it, and so at a moment when it could swallow no trap.
bool trap_mask_sent(const siginfo_t *info);
// Call it for a SIGTRAP that is not ours. Returns true if the program is not to get it now.
bool trap_mask_holds_back(struct thread *thread, siginfo_t *info);
