// Decides which structures lie where in a site's blocks, from the types of the accessing code.
#pragma once

#include "tracer/command/fields/strides.h"
#include "tracer/command/heap/catalog.h"
#include "unwind/accessed_type.h"

// A structure that accesses have found at offsets with one remainder of its size.
struct placement {
	const struct structure *structure;
	uint32_t remainder;
	uint32_t first; // The lowest and highest offsets at which one begins.
	uint32_t last;
	bool is_distant; // One was found far into a large block.
	uint64_t accesses;
};

// Reading an instruction's type takes tens of microseconds, so *budget limits how many are tried.
// Returns struct placement, the outermost structure first.
GArray *find_placements(struct catalog *catalog, const struct site_rows *rows, int64_t *budget);

// Returns whether the blocks are arrays of the structure.
bool placement_tiles(const struct placement *placement, const struct site_rows *rows);
