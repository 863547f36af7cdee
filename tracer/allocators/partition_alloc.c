// PartitionAlloc, the allocator of Chromium and Electron. It defines the standard names, but most
// of their code reaches it through inlined templates, which no breakpoint can catch.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = { { 0 } };

const struct allocator_description partition_alloc_description = {
	.name = "PartitionAlloc",
	.constant = "PartitionAlloc",
	.entry_points = entry_points,
	.is_inlined = true,
};
