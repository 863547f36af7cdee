// Recognises the pointers to the end of an array. Where the allocator puts no header between
// blocks, such a pointer is also the address of the next block, which it does not hold.
#pragma once

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/target.h"

// Returns whether three words may be the start of an array, a position in it and its end, as a
// std::vector keeps them, or the position, the start and the end, as a std::deque does.
static inline bool may_span_array(const uint64_t words[3])
{
	return words[0] <= words[2] && words[1] <= words[2] && MIN(words[0], words[1]) < words[2];
}

// Returns whether they do span a whole block, and another begins where it ends.
bool spans_block(const struct block_index *index, const uint64_t words[3]);

// Returns whether the site's frames show that it allocates the array of a standard container.
// Otherwise the three words could as well be pointers to two objects. It reads debug information.
bool allocates_for_container(const struct target *target, const struct site_info *site);
