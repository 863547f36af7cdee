// jemalloc, by its jemalloc_protos.h.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	C("mallocx", KIND_MALLOC),
	C("rallocx", KIND_REALLOC),
	C("dallocx", KIND_FREE),
	C("sdallocx", KIND_FREE),
	C("malloc", KIND_MALLOC),
	C("calloc", KIND_CALLOC),
	C("realloc", KIND_REALLOC),
	C("aligned_alloc", KIND_MEMALIGN),
	C("posix_memalign", KIND_POSIX_MEMALIGN),
	C("free", KIND_FREE),
	{ "jemalloc_constructor", .role = ROLE_INTERNAL },
	{ 0 },
};

const struct allocator_description jemalloc_description = {
	.name = "jemalloc",
	.libraries = LIST("libjemalloc"),
	.landmark = "jemalloc_constructor",
	.constant = "<jemalloc>: ",
	.entry_points = entry_points,
	.prefixes = LIST("je_", "_rjem_"), // Those of Redis and of Rust.
	.constructor = "jemalloc_constructor",
};
