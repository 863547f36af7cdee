// The word before each block of glibc's malloc: the size of its chunk, and three flags. The agent
// includes this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CHUNK_PREVIOUS_IN_USE = 1, CHUNK_MAPPED = 2, CHUNK_IN_OTHER_ARENA = 4 };
// A chunk begins two words before its block. The first is the last word of the previous block.
enum { CHUNK_HEADER_BYTES = 16, CHUNK_ALIGNMENT = 16, SMALLEST_CHUNK = 32 };
// The heaps of every arena but the main one begin at multiples of this, and are no larger.
enum { ARENA_HEAP_SIZE = 64 << 20 };

static inline uint64_t chunk_size(uint64_t header)
{
	return header & -UINT64_C(8);
}

// Returns what malloc_usable_size() gives.
static inline uint64_t chunk_usable_size(uint64_t header)
{
	return chunk_size(header) - (header & CHUNK_MAPPED ? CHUNK_HEADER_BYTES : 8);
}

// Returns the size of what glibc has mapped at `address`, which begins with `words`, or 0. A large
// block has a chunk's header. An arena's heap is aligned, and names its arena, the heap before it
// and its size.
static inline uint64_t glibc_mapping_size(uint64_t address, const uint64_t words[3])
{
	enum { PAGE_BYTES = 4096 };
	if (!words[0] && words[1] % PAGE_BYTES == CHUNK_MAPPED)
		return chunk_size(words[1]);
	// Since glibc 2.43, the chunk ends a header's length before its mapping.
	if (!words[0] && (words[1] + CHUNK_HEADER_BYTES) % PAGE_BYTES == CHUNK_MAPPED)
		return chunk_size(words[1]) + CHUNK_HEADER_BYTES;
	bool is_heap = address % ARENA_HEAP_SIZE == 0 && words[0] > ARENA_HEAP_SIZE &&
		       words[0] % ARENA_HEAP_SIZE < PAGE_BYTES && words[2] % PAGE_BYTES == 0 &&
		       words[2] <= ARENA_HEAP_SIZE;
	return is_heap ? words[2] : 0;
}
