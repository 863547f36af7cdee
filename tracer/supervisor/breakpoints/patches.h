// Breakpoints as five-byte jumps to the agent.
//
// Nothing may ever resume inside a jump. Where that cannot be shown, no code is patched at all:
// the process runs wholly from the cache instead, which is slower but always possible.
#pragma once

#include "tracer/supervisor/process/state.h"

// Sets the breakpoints that are not set yet. All threads are frozen. Returns false if some cannot
// be.
bool patch_breakpoints(struct thread *worker);
// A process's only thread holds still while it waits for the answer to the loader's hook, so it
// seldom has to be frozen. Returns false if it must.
bool patch_from_loader_hook(struct space *space);

// A thread whose next instruction a jump has cut off cannot run on in the original. This gives code
// that takes it from `pc` past the jump and into the agent; 0 if `pc` is no such instruction.
uint64_t patch_detour(const struct space *space, uint64_t pc);
