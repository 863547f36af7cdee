// The memory in which a pointer keeps a block alive: all that the program may have written, less
// the blocks themselves, freed blocks, dead stack and the allocator's own data.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/heap/heap.h"
#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/scanner.h"

struct memory_survey {
	GArray *roots; // A normal set of ranges.
	uint64_t resident_heap_bytes;
};

struct memory_survey survey_memory(const struct heap *heap, const struct block_index *index,
				   const struct snapshot *snapshot, struct scanner *scanner);
