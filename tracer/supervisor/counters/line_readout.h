// Finds the cache lines that threads contend for, in the sums that the agent keeps with --layout.
#pragma once

#include "tracer/supervisor/counters/field_readout.h"

// Returns an array of struct shared_line, the busiest first, that owns their users.
GArray *read_shared_lines(struct space *space, const struct agent_generation *generation,
			  const struct field_readout *fields);
