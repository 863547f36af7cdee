// The allocated blocks of a process in order of address, to find the one that a pointer is in.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/base/map.h"
#include "tracer/command/heap/heap.h"

struct indexed_block {
	uint64_t address;
	uint64_t size;
	uint32_t outer; // The block around it, or NO_ID.
	uint32_t owner : 30;
	enum block_state state : 2; // Freed only for a pool block: a hole in its outer one.
};

enum { GRANULE_SIZE = 1 << 13, GRANULE_COUNT = 1 << 18 };

struct block_index {
	struct indexed_block *blocks; // An outer block comes before those inside it.
	uint32_t count; // A block at the highest address follows the last.
	bool has_abutting_blocks; // A live one ends just where the next begins.
	uint64_t bytes; // The sum of their sizes.
	GPtrArray *zones; // The stretches of pages in which blocks begin, in order of address.
	struct map zone_numbers; // From address / ZONE_SIZE to an index in `zones`, plus one.
	uint64_t low; // Every block lies within these.
	uint64_t high;
	// A bit for each granule that a block lies in, by its number modulo GRANULE_COUNT.
	uint8_t *granules;
};

// `others` has the struct block_record of the blocks that are not in the heap's own tables.
void block_index_init(struct block_index *index, const struct heap *heap, const GArray *others);
void block_index_clear(struct block_index *index);

// Gives for each address the innermost allocated block that holds it, or NO_ID. An empty block
// holds its own. It is fastest with a few dozen addresses at a time.
void block_index_find(const struct block_index *index, const uint64_t *addresses, size_t count,
		      uint32_t *ret);

// Returns whether a block begins on the page that holds `address`.
bool block_index_uses_page(const struct block_index *index, uint64_t address);

static inline bool block_index_may_hold(const struct block_index *index, uint64_t address)
{
	size_t granule = address / GRANULE_SIZE % GRANULE_COUNT;
	return (address - index->low < index->high - index->low) &
	       index->granules[granule / 8] >> granule % 8;
}
