// The signatures and families of allocator functions. The agent includes this header.
#pragma once

enum allocator_kind {
	KIND_MALLOC, // (size)
	KIND_CALLOC, // (count, size)
	KIND_REALLOC, // (pointer, size)
	KIND_REALLOCARRAY, // (pointer, count, size)
	KIND_MEMALIGN, // (alignment, size)
	KIND_POSIX_MEMALIGN, // (&result, alignment, size)
	KIND_ALIGNED_NEW, // (size, alignment)
	KIND_FREE, // (pointer)
	KIND_ARENA, // It gives and takes no block by itself; see call_form.h.
	KIND_COUNT,
};

// A block must be freed by the family that allocated it.
enum allocator_family {
	FAMILY_MALLOC,
	FAMILY_NEW,
	FAMILY_NEW_ARRAY,
	FAMILY_ANY, // One function serves several families, so it matches each of the above.
	FAMILY_POOL, // From --allocator: its blocks may lie inside others, even at their start.
	FAMILY_COUNT,
};

enum hook_role {
	ROLE_ALLOCATOR,
	ROLE_INTERNAL, // Part of the allocator, but no allocation or free of the program's.
	ROLE_RESTRICTS, // Patches must see its system calls, which map memory or shut us out.
	ROLE_LOADER, // The function that the dynamic loader calls for debuggers.
};

// What a function's new blocks hold, where the program has not asked for anything.
enum block_contents {
	CONTENTS_UNKNOWN, // It may be no real allocator, or it leaves the work to another.
	CONTENTS_STALE, // Whatever was there before.
	CONTENTS_STALE_CHUNK, // Likewise, and each block has the header of glibc's chunks.
};
