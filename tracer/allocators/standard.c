// The functions that C, POSIX and C++ name, whichever module defines them.
#include "tracer/allocators/notation.h"

static const struct entry_point entry_points[] = {
	// C and POSIX
	C("malloc", KIND_MALLOC),
	C("valloc", KIND_MALLOC),
	C("pvalloc", KIND_MALLOC),
	C("calloc", KIND_CALLOC),
	C("realloc", KIND_REALLOC),
	C("reallocf", KIND_REALLOC, FORM_FREES_ON_FAILURE),
	C("reallocarray", KIND_REALLOCARRAY),
	C("aligned_alloc", KIND_MEMALIGN),
	C("memalign", KIND_MEMALIGN),
	C("posix_memalign", KIND_POSIX_MEMALIGN),
	C("free", KIND_FREE),
	C("cfree", KIND_FREE),
	C("free_sized", KIND_FREE),
	C("free_aligned_sized", KIND_FREE),
	// Allocators that replace glibc's define its inner names too, not always as aliases.
	C("__libc_valloc", KIND_MALLOC),
	C("__libc_pvalloc", KIND_MALLOC),
	C("__libc_memalign", KIND_MEMALIGN),
	C("__posix_memalign", KIND_POSIX_MEMALIGN),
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
	// Compilers may turn a new into one of these, which take a hint or return the capacity.
	NEW("_Znwm12__hot_cold_t", KIND_MALLOC),
	NEW("_ZnwmRKSt9nothrow_t12__hot_cold_t", KIND_MALLOC),
	NEW("_ZnwmSt11align_val_t12__hot_cold_t", KIND_ALIGNED_NEW),
	NEW("_ZnwmSt11align_val_tRKSt9nothrow_t12__hot_cold_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_Znam12__hot_cold_t", KIND_MALLOC),
	NEW_ARRAY("_ZnamRKSt9nothrow_t12__hot_cold_t", KIND_MALLOC),
	NEW_ARRAY("_ZnamSt11align_val_t12__hot_cold_t", KIND_ALIGNED_NEW),
	NEW_ARRAY("_ZnamSt11align_val_tRKSt9nothrow_t12__hot_cold_t", KIND_ALIGNED_NEW),
	NEW("__size_returning_new", KIND_MALLOC, FORM_SIZE_RETURNING),
	NEW("__size_returning_new_hot_cold", KIND_MALLOC, FORM_SIZE_RETURNING),
	NEW("__size_returning_new_aligned", KIND_ALIGNED_NEW, FORM_SIZE_RETURNING),
	NEW("__size_returning_new_aligned_hot_cold", KIND_ALIGNED_NEW, FORM_SIZE_RETURNING),
	{ 0 },
};

static const struct own_blocks own_blocks[] = {
	{ "_GLOBAL__sub_I_eh_alloc", ROLE_RUNTIME }, // libstdc++'s pool for exceptions.
	{ 0 },
};

const struct allocator_description standard_description = {
	.name = "malloc",
	.entry_points = entry_points,
	// Clang's -fsanitize=alloc-token calls these in their place.
	.prefixes = LIST("__alloc_token_", "__alloc_token_0_", "__alloc_token_1_"),
	// These are for allocators that have no description.
	.harmless = LIST("*_size", "*stats*", "*info*", "mallopt", "*trim*", "*purge*", "*collect*",
			 "*_init", "*initialize*", "*finalize*", "*version*", "*fork*", "*dump*",
			 "*print*"),
	.own_blocks = own_blocks,
};
