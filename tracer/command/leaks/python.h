// What the search for holders must know of the objects of CPython 3.8 and later.
#pragma once

#include "tracer/command/leaks/target.h"
#include "tracer/command/leaks/word_map.h"

enum { PYTHON_TYPE_AT = 8 }; // The offset of ob_type.
enum { PYTHON_LARGE_POOL = 4 * HEAP_PAGE_SIZE }; // Before 3.10 a pool is one page.

struct python {
	const struct target *target;
	uint64_t type_type;
	uint64_t leaf_types[4]; // Of strings, bytes, integers and floats.
	uint32_t version; // PY_VERSION_HEX, or 0 before 3.11.
	struct map collected_types; // From an address to 1 if it is no such type, or else 2.
};

// Returns NULL unless the process runs CPython. One that has called exit() has taken its objects
// apart.
struct python *python_new(const struct target *target);
void python_free(struct python *python);

// Gives the map the bounds of the objects in the pools of Python's own allocator.
void python_divide_pools(const struct python *python, struct word_map *map);

// Returns whether the objects of a type hold no others, so that what looks like a pointer is none.
bool python_is_leaf_type(const struct python *python, uint64_t type);

// The cycle collector chains all containers by two words before each, which hold nothing.
bool python_is_collector_link(struct python *python, const uint64_t *words, size_t count,
			      size_t index);

// Python's pointers lead past such words at the start of a block, of which there are up to four.
static inline bool python_holds_at(uint64_t offset)
{
	return offset % sizeof(uint64_t) == 0 && offset <= 4 * sizeof(uint64_t);
}
