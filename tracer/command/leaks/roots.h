// The memory in which a pointer keeps a block alive: all that the program may have written, less
// the blocks themselves, freed blocks, dead stack and the allocator's own data.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/target.h"

// Returns a normal set of ranges. `dead_stacks` is a set of ranges too.
GArray *find_root_memory(const struct target *target, const struct block_index *index,
			 const GArray *dead_stacks);
