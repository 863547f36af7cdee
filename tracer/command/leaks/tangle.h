// Finds a tangle: many lost blocks, all over the heap, that all lead to each other. A depth-first
// search of one waits for memory at every step, whereas these passes know what they will read next.
#pragma once

#include "tracer/command/leaks/marking.h"

static inline bool bit_is_set(const uint64_t *bits, uint32_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

// Returns a bit for each block of a tangle that the lost block `start` leads to, for g_free(), or
// NULL. The tangle may be only a part of its strongly connected component. It uses the queue.
uint64_t *find_tangle(const struct check *check, uint32_t start);
