// musl, whose malloc has only the standard names. In a static program the landmark keeps libc's
// private calls of it from being taken for an unknown allocator's unseen entries.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = { { 0 } };

const struct allocator_description musl_description = {
	.name = "musl",
	.landmark = "__libc_malloc_impl",
	.entry_points = entry_points,
	// Its own blocks have no hook, and so no padding.
	.unowned_front = 4,
	.resizes_to_empty = true,
	.heap_walkers = LIST("__libc_malloc*", "__libc_calloc", "__libc_realloc", "__libc_free"),
};
