// Numbers in seven bits a byte, lowest first, as in trace files and protocol buffers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_VARINT_SIZE = 10, VARINT_CONTINUES = 0x80 };

// Returns the size.
static inline size_t varint_encode(uint64_t value, uint8_t ret[MAX_VARINT_SIZE])
{
	size_t size = 0;
	for (; value >= VARINT_CONTINUES; value >>= 7)
		ret[size++] = (uint8_t)value | VARINT_CONTINUES;
	ret[size++] = (uint8_t)value;
	return size;
}

// Reads only what varint_encode() wrote, and moves *bytes past it.
static inline uint64_t varint_decode(const uint8_t **bytes)
{
	uint64_t value = 0;
	for (unsigned shift = 0;; shift += 7) {
		uint8_t byte = *(*bytes)++;
		value |= (uint64_t)(byte & ~VARINT_CONTINUES) << shift;
		if (byte < VARINT_CONTINUES)
			return value;
	}
}

// Small differences of either sign become small numbers.
static inline uint64_t zigzag(int64_t difference)
{
	return (uint64_t)difference << 1 ^ (uint64_t)(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}
