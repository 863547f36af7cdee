// Google's TCMalloc, by its tcmalloc.h and malloc_extension.h. Its TCMallocInternal functions are
// aliases of the standard names and of these.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	C("alloc_at_least", KIND_MALLOC, FORM_SIZE_RETURNING),
	C("aligned_alloc_at_least", KIND_MEMALIGN, FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new", KIND_MALLOC, FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_nothrow", KIND_MALLOC, FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_hot_cold", KIND_MALLOC, FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_hot_cold_nothrow", KIND_MALLOC,
	    FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_aligned", KIND_ALIGNED_NEW, FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_aligned_nothrow", KIND_ALIGNED_NEW,
	    FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_aligned_hot_cold", KIND_ALIGNED_NEW,
	    FORM_SIZE_RETURNING),
	NEW("tcmalloc_size_returning_operator_new_aligned_hot_cold_nothrow", KIND_ALIGNED_NEW,
	    FORM_SIZE_RETURNING),
	{ 0 },
};

const struct allocator_description google_tcmalloc_description = {
	.name = "TCMalloc",
	.landmark = "TCMallocInternalMalloc",
	.entry_points = entry_points,
	.interface = LIST("tcmalloc_size_returning_*", "__alloc_token_*", "__size_returning_new*"),
	.has_static_tables = true,
	.classes_per_doubling = 8,
	.data_prefixes = LIST("_ZN8tcmalloc17tcmalloc_internal"),
};
