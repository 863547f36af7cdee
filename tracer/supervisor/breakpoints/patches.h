// Breakpoints as five-byte jumps to the agent.
//
// Nothing may ever resume inside a jump. Where that cannot be shown, no code is patched at all:
// the process runs wholly from the cache instead, which is slower but always possible.
#pragma once

#include "tracer/supervisor/process/state.h"

// Sets the breakpoints that are not set yet. All threads are frozen.
void patch_breakpoints(struct thread *worker);
