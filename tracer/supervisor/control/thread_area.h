// Gives each thread an area: its struct agent_thread in the target. Those that take a thread need
// it in a PTRACE_EVENT_STOP.
#pragma once

#include "tracer/supervisor/process/state.h"

// The thread has a channel. If it has an area, that is one inherited through a fork.
bool agent_add_thread(struct thread *thread);
// The two have one FS base, so the agent must tell them apart by their ids.
void agent_share_fs(struct thread *thread, struct thread *creator);
void agent_drop_thread(struct thread *thread);
