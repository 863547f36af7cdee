// mimalloc, by its mimalloc.h. mi_free takes the blocks of every family.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	ANY("mi_malloc", KIND_MALLOC),
	ANY("mi_malloc_small", KIND_MALLOC),
	ANY("mi_zalloc", KIND_MALLOC),
	ANY("mi_zalloc_small", KIND_MALLOC),
	ANY("mi_valloc", KIND_MALLOC),
	ANY("mi_pvalloc", KIND_MALLOC),
	ANY("mi_new", KIND_MALLOC),
	ANY("mi_new_nothrow", KIND_MALLOC),
	ANY("mi_calloc", KIND_CALLOC),
	ANY("mi_mallocn", KIND_CALLOC),
	ANY("mi_new_n", KIND_CALLOC),
	ANY("mi_calloc_aligned", KIND_CALLOC),
	ANY("mi_realloc", KIND_REALLOC),
	ANY("mi_rezalloc", KIND_REALLOC),
	ANY("mi_realloc_aligned", KIND_REALLOC),
	ANY("mi_new_realloc", KIND_REALLOC),
	ANY("mi_reallocn", KIND_REALLOCARRAY),
	ANY("mi_recalloc", KIND_REALLOCARRAY),
	ANY("mi_reallocarray", KIND_REALLOCARRAY),
	ANY("mi_memalign", KIND_MEMALIGN),
	ANY("mi_aligned_alloc", KIND_MEMALIGN),
	ANY("mi_posix_memalign", KIND_POSIX_MEMALIGN),
	ANY("mi_malloc_aligned", KIND_ALIGNED_NEW),
	ANY("mi_zalloc_aligned", KIND_ALIGNED_NEW),
	ANY("mi_new_aligned", KIND_ALIGNED_NEW),
	ANY("mi_free", KIND_FREE),
	ANY("mi_cfree", KIND_FREE),
	ANY("mi_free_size", KIND_FREE),
	ANY("mi_free_aligned", KIND_FREE),
	ANY("mi_free_size_aligned", KIND_FREE),
	{ 0 },
};

const struct allocator_description mimalloc_description = {
	.name = "mimalloc",
	.libraries = LIST("libmimalloc"),
	.landmark = "mi_malloc",
	.entry_points = entry_points,
	.data_prefixes = LIST("_mi_", "mi_"),
};
