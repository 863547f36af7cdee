// Tells glibc's leftover links from the program's pointers, by the chunk headers beside them.
#include "tracer/allocators/internals/chunk_links.h"

enum { ALIGNMENT = 16, SMALLEST_CHUNK = 32, SMALLEST_SORTED_CHUNK = 1024, LARGEST_CHUNK = 1 << 26 };
enum { PREVIOUS_IN_USE = 1, IN_OTHER_ARENA = 4 };

static bool is_size(uint64_t word)
{
	return word >= SMALLEST_CHUNK && word < LARGEST_CHUNK &&
	       (word % ALIGNMENT & ~(uint64_t)(PREVIOUS_IN_USE | IN_OTHER_ARENA)) == 0;
}

static bool is_link(uint64_t word)
{
	return word && word % ALIGNMENT == 0;
}

// Links come in pairs: one for every chunk, and a second for those that are sorted by size.
bool may_be_chunk_link(uint64_t address, const uint64_t *words, size_t count, size_t index)
{
	size_t is_second = (address / sizeof(*words) + index) % 2;
	if (index <= is_second || index - is_second + 1 == count)
		return false;
	const uint64_t *pair = words + index - is_second;
	bool is_sorted =
		pair - words >= 3 && is_link(pair[-1]) && pair[-3] >= SMALLEST_SORTED_CHUNK;
	uint64_t size = pair[is_sorted ? -3 : -1];
	return is_size(size) && size & PREVIOUS_IN_USE && is_link(pair[0]) && is_link(pair[1]);
}

bool leads_to_chunk(struct scanner *scanner, uint64_t address)
{
	uint64_t size;
	return scanner_read(scanner, address + sizeof(size), &size, sizeof(size)) && is_size(size);
}
