// Reclaims translations that can no longer run, by moving a process to an empty code cache.
//
// Nothing in a process leads into the cache while its threads are frozen, but for the agent's
// tables of jumps. Relatives keep the old cache, whose memory goes with the last of them.
#pragma once

#include "tracer/supervisor/process/state.h"

// All threads of the worker's process are frozen, and it has the cache engine.
void renew_cache(struct thread *worker);
