// How full the pages that hold live blocks are. A few small blocks can keep many pages resident.
#pragma once

#include <stdint.h>

#include "tracer/base/map.h"

struct heap;

struct occupancy {
	uint64_t occupied_pages;
	uint64_t pinned_pages; // At most an eighth full, and only with small blocks.
	struct map pinned_by_site; // A page that two sites pin counts for both.
};

void occupancy_measure(const struct heap *heap, struct occupancy *ret);
void occupancy_clear(struct occupancy *occupancy);
