// Divides the heap from before an attach into blocks, so that a path from a root can lead through
// it. They stay roots: their bounds may be guesses, and we cannot tell that one of them is lost.
#pragma once

#include <glib.h>

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/target.h"

struct old_heap {
	const GArray *stacks; // A set of ranges that are no heap.
	const struct block_index *known; // The blocks that we saw.
	uint32_t owner; // For the blocks that are found.
	GArray *blocks; // Of struct block_record; they are appended.
	GArray *roots; // It loses those blocks, and what is known to be free.
	bool is_guessed; // Set if some bounds are.
};

void find_old_blocks(const struct target *target, struct old_heap *old);
