// The word before each block of glibc's malloc: the size of its chunk, and three flags. The agent
// includes this header.
#pragma once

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

// What malloc_usable_size() gives.
static inline uint64_t chunk_usable_size(uint64_t header)
{
	return chunk_size(header) - (header & CHUNK_MAPPED ? CHUNK_HEADER_BYTES : 8);
}
