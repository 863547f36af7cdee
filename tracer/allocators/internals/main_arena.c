// Searches a module's data for glibc's struct malloc_state, by the parts that every version has.
#include "tracer/allocators/internals/main_arena.h"

#include "tracer/base/ranges.h"
#include "tracer/protocol/chunk_header.h"

// The fields before the bins have changed between versions, but are never this large.
enum { BINS_TO_LAST_BIN = 252 * 8, LARGEST_HEAD = 512 };

// The end of an arena's bins.
struct arena_tail {
	uint64_t last_bin[2];
	uint64_t bitmap[2];
	uint64_t next_arena;
};

struct arena_search {
	struct scanner *scanner;
	GArray *found;
};

// The last bin is always empty, so both of its links point just before it.
static bool read_tail(struct scanner *scanner, uint64_t address, struct arena_tail *ret)
{
	return scanner_read(scanner, address, ret, sizeof(*ret)) &&
	       ret->last_bin[0] == address - CHUNK_HEADER_BYTES &&
	       ret->last_bin[1] == ret->last_bin[0];
}

// The arenas form a cycle, and all have the same layout. So the distance from an arena's start to
// its tail shows in the next one, which is the main arena itself if there is no other. Earlier bins
// may be empty too, so the search runs backwards.
static uint64_t find_start(struct scanner *scanner, uint64_t address, uint64_t next_arena)
{
	struct arena_tail tail;
	for (uint64_t head = LARGEST_HEAD; head; head -= sizeof(uint64_t)) {
		if (read_tail(scanner, next_arena + head + BINS_TO_LAST_BIN, &tail))
			return address - BINS_TO_LAST_BIN - head;
	}
	return address;
}

static void find_arena(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	const struct arena_search *search = context;
	for (size_t i = 0; i < count; i++) {
		uint64_t at = address + i * sizeof(*words);
		struct arena_tail tail;
		if (words[i] != at - CHUNK_HEADER_BYTES || !read_tail(search->scanner, at, &tail))
			continue;
		// Any other empty bin is followed by more bins, which point near or after
		// themselves.
		bool is_alone = at - BINS_TO_LAST_BIN - tail.next_arena < LARGEST_HEAD;
		if (is_alone || (tail.next_arena > ARENA_HEAP_SIZE &&
				 tail.next_arena % ARENA_HEAP_SIZE < LARGEST_HEAD))
			ranges_add(search->found, find_start(search->scanner, at, tail.next_arena),
				   at);
	}
}

void add_main_arena(struct scanner *scanner, struct range data, GArray *found)
{
	scanner_scan(scanner, data, find_arena, &(struct arena_search){ scanner, found });
}
