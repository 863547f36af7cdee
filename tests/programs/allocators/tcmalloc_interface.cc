// Uses gperftools' own names for the operators, and for sized frees.
#include <gperftools/tcmalloc.h>

#include "tests/programs/allocators/allocators.h"

int main()
{
	const auto alignment = std::align_val_t(64);
	tc_delete_nothrow(tc_new_nothrow(8, std::nothrow), std::nothrow);
	tc_delete_aligned(tc_new_aligned(8, alignment), alignment);
	tc_delete_sized_aligned(tc_new_aligned(8, alignment), 8, alignment);
	tc_deletearray_aligned_nothrow(tc_newarray_aligned(8, alignment), alignment, std::nothrow);
	tc_free_sized(tc_malloc(8), 8);
	LEAK(30, tc_new_aligned(30, alignment));
	LEAK(31, tc_new_aligned_nothrow(31, alignment, std::nothrow));
	LEAK(32, tc_newarray_aligned(32, alignment));
	LEAK(33, tc_newarray_aligned_nothrow(33, alignment, std::nothrow));
	LEAK(34, tc_malloc_skip_new_handler(34));
}
