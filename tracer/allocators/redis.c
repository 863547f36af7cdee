// The zmalloc.h of Redis and Valkey, where their own jemalloc is linked in. They are built with
// link-time optimization, which inlines jemalloc's fast paths into these functions.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	C("zmalloc", KIND_MALLOC),
	C("zmalloc_usable", KIND_MALLOC),
	C("ztrymalloc", KIND_MALLOC),
	C("ztrymalloc_usable", KIND_MALLOC),
	C("zcalloc", KIND_MALLOC),
	C("zcalloc_usable", KIND_MALLOC),
	C("ztrycalloc", KIND_MALLOC),
	C("ztrycalloc_usable", KIND_MALLOC),
	C("zcalloc_num", KIND_CALLOC),
	C("RM_TryCalloc", KIND_CALLOC),
	C("zrealloc", KIND_REALLOC),
	C("zrealloc_usable", KIND_REALLOC),
	C("zrealloc_with_flags", KIND_REALLOC),
	C("ztryrealloc", KIND_REALLOC),
	C("ztryrealloc_usable", KIND_REALLOC),
	C("RM_TryRealloc", KIND_REALLOC),
	C("zfree", KIND_FREE),
	C("zfree_usable", KIND_FREE),
	C("valkey_malloc", KIND_MALLOC),
	C("valkey_calloc", KIND_MALLOC),
	C("valkey_realloc", KIND_REALLOC),
	C("valkey_free", KIND_FREE),
	// GCC inlines the test for NULL into the callers, and gives the rest this name.
	C("zfree.part.0", KIND_FREE),
	C("valkey_free.part.0", KIND_FREE),
	{ 0 },
};

const struct allocator_description redis_description = {
	.name = "Redis",
	.entry_points = entry_points,
	.required_constants = LIST("zmalloc: Out of memory", "<jemalloc>: "),
};
