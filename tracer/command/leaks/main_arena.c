#include "tracer/command/leaks/main_arena.h"

#include "tracer/base/ranges.h"

// glibc's struct malloc_state, in bytes.
enum {
	ARENA_BINS_OFFSET = 112,
	ARENA_LAST_BIN = 252 * 8, // From the first bin.
	ARENA_HEAP_ALIGNMENT = 64 << 20, // Each arena but the main one sits just above a multiple.
	CHUNK_HEADER_SIZE = 16,
};

struct search {
	struct scanner *scanner;
	GArray *found;
};

// The arena has no exported name, but its last bin is always empty, so both links point just before
// the bin; after a bitmap comes the next arena, which is the main one itself if there is no other.
static void find_last_bin(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	const struct search *search = context;
	for (size_t i = 0; i < count; i++) {
		uint64_t last_bin = address + i * sizeof(*words);
		uint64_t tail[5];
		if (words[i] != last_bin - CHUNK_HEADER_SIZE ||
		    !scanner_read(search->scanner, last_bin, tail, sizeof(tail)) ||
		    tail[1] != tail[0])
			continue;
		uint64_t bins = last_bin - ARENA_LAST_BIN;
		uint64_t next = tail[4];
		if (next < bins && bins - next <= ARENA_BINS_OFFSET)
			ranges_add(search->found, next, last_bin);
		else if (next > ARENA_HEAP_ALIGNMENT &&
			 next % ARENA_HEAP_ALIGNMENT < ARENA_BINS_OFFSET)
			ranges_add(search->found, bins - ARENA_BINS_OFFSET, last_bin);
	}
}

void add_main_arena(struct scanner *scanner, struct range data, GArray *found)
{
	scanner_scan(scanner, data, find_last_bin, &(struct search){ scanner, found });
}
