// Takes back accesses that have been counted but have not happened. The thread is leaving the cache
// at `offset`, and still has our registers.
#pragma once

#include "tracer/supervisor/process/state.h"

// Its recovery record must be RECOVERY_COUNTED.
void uncount_instruction(const struct thread *thread, uint32_t offset,
			 const uint64_t probed_cells[2]);
// Takes back the members of groups that have been counted ahead, if there are any.
void uncount_groups(const struct thread *thread, uint32_t offset);
