// The functions that C, POSIX and C++ name, whichever module defines them.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	// C and POSIX
	C("malloc", KIND_MALLOC),
	C("valloc", KIND_MALLOC),
	C("pvalloc", KIND_MALLOC),
	C("calloc", KIND_CALLOC),
	C("realloc", KIND_REALLOC),
	C("reallocf", KIND_REALLOC),
	C("reallocarray", KIND_REALLOCARRAY),
	C("aligned_alloc", KIND_MEMALIGN),
	C("memalign", KIND_MEMALIGN),
	C("posix_memalign", KIND_POSIX_MEMALIGN),
	C("free", KIND_FREE),
	C("cfree", KIND_FREE),
	C("free_sized", KIND_FREE),
	C("free_aligned_sized", KIND_FREE),
	// C++: plain, nothrow, aligned and sized
	NEW("_Znwm", KIND_MALLOC),
	NEW("_ZnwmRKSt9nothrow_t", KIND_MALLOC),
	NEW("_ZnwmSt11align_val_t", KIND_ALIGNED_NEW),
	NEW("_ZnwmSt11align_val_tRKSt9nothrow_t", KIND_ALIGNED_NEW),
	NEW("_ZdlPv", KIND_FREE),
	NEW("_ZdlPvm", KIND_FREE),
	NEW("_ZdlPvRKSt9nothrow_t", KIND_FREE),
	NEW("_ZdlPvSt11align_val_t", KIND_FREE),
	NEW("_ZdlPvmSt11align_val_t", KIND_FREE),
	NEW("_ZdlPvSt11align_val_tRKSt9nothrow_t", KIND_FREE),
	NEW_ARRAY("_Znam", KIND_MALLOC),
	NEW_ARRAY("_ZnamRKSt9nothrow_t", KIND_MALLOC),
	NEW_ARRAY("_ZnamSt11align_val_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_ZnamSt11align_val_tRKSt9nothrow_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_ZdaPv", KIND_FREE),
	NEW_ARRAY("_ZdaPvm", KIND_FREE),
	NEW_ARRAY("_ZdaPvRKSt9nothrow_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvSt11align_val_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvmSt11align_val_t", KIND_FREE),
	NEW_ARRAY("_ZdaPvSt11align_val_tRKSt9nothrow_t", KIND_FREE),
	{ 0 },
};

static const struct own_blocks own_blocks[] = {
	{ "_GLOBAL__sub_I_eh_alloc", ROLE_RUNTIME }, // libstdc++'s pool for exceptions.
	{ 0 },
};

const struct allocator_description standard_description = {
	.name = "malloc",
	.entry_points = entry_points,
	.own_blocks = own_blocks,
};
