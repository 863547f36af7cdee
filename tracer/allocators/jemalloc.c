// jemalloc, by its jemalloc_protos.h.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	C("malloc", KIND_MALLOC),
	C("valloc", KIND_MALLOC),
	C("pvalloc", KIND_MALLOC),
	C("calloc", KIND_CALLOC),
	C("realloc", KIND_REALLOC),
	C("memalign", KIND_MEMALIGN),
	C("aligned_alloc", KIND_MEMALIGN),
	C("posix_memalign", KIND_POSIX_MEMALIGN),
	C("free", KIND_FREE),
	C("free_sized", KIND_FREE),
	C("free_aligned_sized", KIND_FREE),
	C("mallocx", KIND_MALLOC, FORM_ARENA_FLAGS),
	C("rallocx", KIND_REALLOC, FORM_ARENA_FLAGS),
	C("xallocx", KIND_REALLOC, FORM_IN_PLACE),
	C("dallocx", KIND_FREE),
	C("sdallocx", KIND_FREE),
	ARENA("mallctl", FORM_MALLCTL),
	ARENA("mallctlbymib", FORM_MALLCTL_BY_MIB),
	// The copy in Redis 8 has these too.
	C("malloc_with_usize", KIND_MALLOC),
	C("calloc_with_usize", KIND_CALLOC),
	C("realloc_with_usize", KIND_REALLOC),
	C("free_with_usize", KIND_FREE),
	{ "jemalloc_constructor", .role = ROLE_INTERNAL },
	{ 0 },
};

const struct allocator_description jemalloc_description = {
	.name = "jemalloc",
	.libraries = LIST("libjemalloc"),
	.landmark = "jemalloc_constructor",
	.constant = "<jemalloc>: ",
	.entry_points = entry_points,
	// Redis, Rust, DuckDB and Arrow each build it with a prefix.
	.prefixes = LIST("je_", "_rjem_", "duckdb_je_", "je_arrow_"),
	.interface = LIST("*allocx", "*smallocx_*", "*_with_usize"),
	.harmless = LIST("*sallocx", "*nallocx"),
	.constructor = "jemalloc_constructor",
	.data_prefixes = LIST("je_tsd_tls", "_rjem_je_tsd_tls", "duckdb_je_tsd_tls"),
	.unowned_front = 16,
	.trusts_sizes = true,
	.usable_sizes = LIST("*sallocx"),
	.good_sizes = LIST("*nallocx"),
};
