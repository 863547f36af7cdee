// The scalable allocator of Intel's TBB, by its scalable_allocator.h. Its proxy library defines
// the standard names, and passes their calls on.
#include "tracer/allocators/notation.h"

// A pool gets its memory from a callback of the program's.
enum { IN_POOL = FORM_IN_ARENA | FORM_CARVES };

static const struct entry_point entry_points[] = {
	C("scalable_malloc", KIND_MALLOC),
	C("scalable_calloc", KIND_CALLOC),
	C("scalable_realloc", KIND_REALLOC),
	C("scalable_posix_memalign", KIND_POSIX_MEMALIGN),
	C("scalable_aligned_malloc", KIND_ALIGNED_NEW),
	C("scalable_aligned_realloc", KIND_REALLOC),
	C("scalable_free", KIND_FREE),
	C("scalable_aligned_free", KIND_FREE),
	C("__TBB_malloc_safer_realloc", KIND_REALLOC),
	C("__TBB_malloc_safer_aligned_realloc", KIND_REALLOC),
	C("__TBB_malloc_safer_free", KIND_FREE),
	ANY("_ZN3rml11pool_mallocEPNS_10MemoryPoolEm", KIND_MALLOC, IN_POOL),
	ANY("_ZN3rml19pool_aligned_mallocEPNS_10MemoryPoolEmm", KIND_ALIGNED_NEW, IN_POOL),
	ANY("_ZN3rml12pool_reallocEPNS_10MemoryPoolEPvm", KIND_REALLOC, IN_POOL),
	ANY("_ZN3rml20pool_aligned_reallocEPNS_10MemoryPoolEPvmm", KIND_REALLOC, IN_POOL),
	ANY("_ZN3rml9pool_freeEPNS_10MemoryPoolEPv", KIND_FREE, FORM_SKIPS_FIRST),
	ARENA("_ZN3rml10pool_resetEPNS_10MemoryPoolE", FORM_ARENA_RESET | FORM_CARVES),
	ARENA("_ZN3rml12pool_destroyEPNS_10MemoryPoolE", FORM_ARENA_DESTROY),
	// These get a pool's own record, and perhaps its first chunk.
	ARENA("_ZN3rml11pool_createElPKNS_13MemPoolPolicyE", FORM_CARVES),
	ARENA("_ZN3rml14pool_create_v1ElPKNS_13MemPoolPolicyEPPNS_10MemoryPoolE", FORM_CARVES),
	{ 0 },
};

const struct allocator_description tbb_description = {
	.name = "TBB",
	.libraries = LIST("libtbbmalloc"),
	.landmark = "scalable_malloc",
	.entry_points = entry_points,
	.interface = LIST("scalable_*", "_ZN3rml*pool_*"),
	.harmless = LIST("*_msize*", "scalable_allocation_*", "*pool_identify*"),
	.data_prefixes = LIST("_ZN3rml8internal"),
};
