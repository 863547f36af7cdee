// The tcmalloc of gperftools, by its gperftools/tcmalloc.h.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	C("tc_malloc", KIND_MALLOC),
	C("tc_valloc", KIND_MALLOC),
	C("tc_pvalloc", KIND_MALLOC),
	C("tc_malloc_skip_new_handler", KIND_MALLOC),
	C("tc_calloc", KIND_CALLOC),
	C("tc_realloc", KIND_REALLOC),
	C("tc_memalign", KIND_MEMALIGN),
	C("tc_posix_memalign", KIND_POSIX_MEMALIGN),
	C("tc_free", KIND_FREE),
	C("tc_cfree", KIND_FREE),
	C("tc_free_sized", KIND_FREE),
	C("tc_free_aligned_sized", KIND_FREE),
	ANY("tc_new", KIND_MALLOC),
	ANY("tc_new_nothrow", KIND_MALLOC),
	ANY("tc_new_aligned", KIND_ALIGNED_NEW),
	ANY("tc_new_aligned_nothrow", KIND_ALIGNED_NEW),
	ANY("tc_newarray", KIND_MALLOC),
	ANY("tc_newarray_nothrow", KIND_MALLOC),
	ANY("tc_newarray_aligned", KIND_ALIGNED_NEW),
	ANY("tc_newarray_aligned_nothrow", KIND_ALIGNED_NEW),
	ANY("tc_delete", KIND_FREE),
	ANY("tc_delete_sized", KIND_FREE),
	ANY("tc_delete_nothrow", KIND_FREE),
	ANY("tc_delete_aligned", KIND_FREE),
	ANY("tc_delete_sized_aligned", KIND_FREE),
	ANY("tc_delete_aligned_nothrow", KIND_FREE),
	ANY("tc_deletearray", KIND_FREE),
	ANY("tc_deletearray_sized", KIND_FREE),
	ANY("tc_deletearray_nothrow", KIND_FREE),
	ANY("tc_deletearray_aligned", KIND_FREE),
	ANY("tc_deletearray_sized_aligned", KIND_FREE),
	ANY("tc_deletearray_aligned_nothrow", KIND_FREE),
	{ 0 },
};

static const struct own_blocks own_blocks[] = {
	{ "_ZN15MallocExtension", ROLE_RUNTIME }, // A static tcmalloc drops its first one.
	{ 0 },
};

const struct allocator_description tcmalloc_description = {
	.name = "tcmalloc",
	.libraries = LIST("libtcmalloc"),
	.landmark = "tc_malloc",
	.entry_points = entry_points,
	.interface = LIST("tc_*"),
	.harmless = LIST("tc_version", "tc_malloc_stats", "tc_mallopt", "tc_mallinfo*",
			 "tc_malloc_size", "tc_nallocx", "tc_set_new_mode", "tc_query_new_mode"),
	.own_blocks = own_blocks,
	.has_static_tables = true,
	.classes_per_doubling = 8,
	.data_prefixes = LIST("_ZN8tcmalloc", "_ZN4base8internal", "_ZN17tcmalloc_internal"),
	.unowned_front = 16,
	.trusts_sizes = true,
	.usable_sizes = LIST("tc_malloc_size", "MallocExtension_GetAllocatedSize"),
	.good_sizes = LIST("nallocx", "tc_nallocx"),
};
