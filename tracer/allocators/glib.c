// GLib's slices, by its gslice.h. Until version 2.76 they are cut from pages that it gets from
// posix_memalign; since then these functions only call malloc and free, and need no breakpoints.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	ANY("g_slice_alloc", KIND_MALLOC, FORM_CARVES),
	ANY("g_slice_alloc0", KIND_MALLOC, FORM_CARVES),
	ANY("g_slice_copy", KIND_MALLOC, FORM_CARVES | FORM_COPY),
	ANY("g_slice_free1", KIND_FREE, FORM_CARVES | FORM_SKIPS_FIRST),
	ANY("g_slice_free_chain_with_offset", KIND_FREE,
	    FORM_CARVES | FORM_SKIPS_FIRST | FORM_CHAIN),
	{ 0 },
};

const struct allocator_description glib_description = {
	.name = "GLib",
	.entry_points = entry_points,
	.required_constants = LIST("always-malloc"), // A value of G_SLICE.
};
