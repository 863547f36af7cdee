// Pointers into the middle of a block that are as good as one to its start. These are the
// heuristics that memcheck uses by default, and ones for Redis's strings and glibc's trees.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/leaks/block_index.h"
#include "tracer/inspect/scanner.h"

// The places where a pointer might own a block, judging by its first word.
enum { HEURISTIC_COUNTED = 1, HEURISTIC_STRING = 2, HEURISTIC_POLYMORPHIC = 4 };
// The bits above those have the size of the header, if the block may be an sds string.
enum { SDS_HEADER_SHIFT = 4 };

// This is cheap, and spares most blocks the reads of interior_owns().
unsigned interior_heuristics(const struct snapshot *snapshot, const struct indexed_block *block,
			     uint64_t first_word);
bool interior_owns(const struct snapshot *snapshot, struct scanner *scanner,
		   const struct indexed_block *block, unsigned heuristics, uint64_t offset);
