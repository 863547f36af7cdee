// Takes back accesses that have been counted but have not happened.
#pragma once

#include "tracer/supervisor/process/state.h"

// The thread is leaving the cache at `offset`, and still has our registers.
void uncount_accesses(const struct thread *thread, uint32_t offset, const uint64_t probed_cells[2]);
