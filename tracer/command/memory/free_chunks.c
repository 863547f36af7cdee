// Follows the lists in each arena of glibc's malloc, as mallinfo() does.
//
// The fields before an arena's bins differ between versions, so all are found from its last bin.
#include "tracer/command/memory/free_chunks.h"

#include "tracer/protocol/chunk_header.h"
#include "tracer/protocol/event.h"

enum { BIN_COUNT = 127, FAST_BIN_COUNT = 10, MAX_ARENAS = 4096, MAX_HEAD_WORDS = 16 };
// This bounds the time that scattered or torn lists can take to a few seconds.
enum { MAX_PAGE_READS = 1 << 21 };
enum { SAFE_LINK_SHIFT = 12 };

// This mirrors the end of glibc's struct malloc_state.
struct glibc_arena_tail {
	uint64_t fast_bins[FAST_BIN_COUNT]; // Versions that lack them fail the check of sizes.
	uint64_t top;
	uint64_t last_remainder;
	struct {
		uint64_t next;
		uint64_t previous;
	} bins[BIN_COUNT];
	uint64_t bin_map[2];
	uint64_t next;
};

struct chunk {
	uint64_t previous_size;
	uint64_t header;
	uint64_t next;
	uint64_t previous;
};

struct chunk_walker {
	struct scanner *scanner;
	chunk_visitor *visit;
	void *context;
	uint64_t reads;
	struct range cached;
	uint8_t bytes[HEAP_PAGE_SIZE + sizeof(struct chunk)];
};

// Neighbours in a list are often neighbours in memory, so a page is read at a time.
static bool read_chunk(struct chunk_walker *walker, uint64_t address, struct chunk *ret)
{
	if (address % CHUNK_ALIGNMENT)
		return false;
	if (address < walker->cached.start || address + sizeof(*ret) > walker->cached.end) {
		uint64_t start = address & -(uint64_t)HEAP_PAGE_SIZE;
		uint64_t size = MAX(HEAP_PAGE_SIZE, address - start + sizeof(*ret));
		walker->cached = (struct range){ 0 };
		if (walker->reads++ >= MAX_PAGE_READS ||
		    !scanner_read(walker->scanner, start, walker->bytes, size))
			return false;
		walker->cached = (struct range){ start, start + size };
	}
	memcpy(ret, walker->bytes + (address - walker->cached.start), sizeof(*ret));
	return true;
}

static void visit_chunk(struct chunk_walker *walker, uint64_t address, const struct chunk *chunk)
{
	walker->visit((struct range){ address, address + chunk_size(chunk->header) },
		      walker->context);
}

// Each chunk must point back at the one before, which also rules out a cycle.
static void walk_bin(struct chunk_walker *walker, uint64_t head, uint64_t first)
{
	struct chunk chunk;
	for (uint64_t previous = head, at = first;
	     at != head && read_chunk(walker, at, &chunk) && chunk.previous == previous;
	     previous = at, at = chunk.next)
		visit_chunk(walker, at, &chunk);
}

// From glibc 2.32 on, a link is mixed with its own address. A cycle is found by Brent's method.
static void walk_fast_bin(struct chunk_walker *walker, uint64_t at, uint64_t size)
{
	struct chunk chunk;
	for (uint64_t steps = 1, landmark = 0;
	     at && at != landmark && read_chunk(walker, at, &chunk) &&
	     chunk_size(chunk.header) == size;
	     steps++) {
		visit_chunk(walker, at, &chunk);
		if (!(steps & (steps - 1)))
			landmark = at;
		uint64_t plain = chunk.next;
		uint64_t unmixed = plain ^ (at + offsetof(struct chunk, next)) >> SAFE_LINK_SHIFT;
		bool is_mixed = !unmixed || (read_chunk(walker, unmixed, &chunk) &&
					     chunk_size(chunk.header) == size);
		at = is_mixed ? unmixed : plain;
	}
}

// A bin's head poses as a chunk whose links are the bin's two words.
static uint64_t bin_head(uint64_t arena, size_t bin)
{
	return arena + offsetof(struct glibc_arena_tail, bins) + bin * 2 * sizeof(uint64_t) -
	       CHUNK_HEADER_BYTES;
}

// Returns the address of the next struct malloc_state, or 0.
static uint64_t walk_arena(struct chunk_walker *walker, uint64_t address)
{
	struct glibc_arena_tail arena;
	if (!scanner_read(walker->scanner, address, &arena, sizeof(arena)))
		return 0;
	struct chunk top;
	if (read_chunk(walker, arena.top, &top))
		visit_chunk(walker, arena.top, &top);
	for (size_t i = 0; i < FAST_BIN_COUNT; i++)
		walk_fast_bin(walker, arena.fast_bins[i], SMALLEST_CHUNK + i * CHUNK_ALIGNMENT);
	for (size_t i = 0; i < BIN_COUNT; i++)
		walk_bin(walker, bin_head(address, i), arena.bins[i].next);
	return arena.next;
}

static uint64_t arena_with_last_bin(uint64_t last_bin)
{
	return last_bin - offsetof(struct glibc_arena_tail, bins[BIN_COUNT - 1]);
}

// The last bin is always empty, and is the last pair of words that point just before themselves.
static uint64_t locate_arena(struct scanner *scanner, uint64_t state)
{
	uint64_t words[MAX_HEAD_WORDS + 2 * BIN_COUNT];
	if (!scanner_read(scanner, state, words, sizeof(words)))
		return 0;
	for (size_t i = G_N_ELEMENTS(words) - 1; i--;) {
		uint64_t bin = state + i * sizeof(*words);
		if (words[i] == bin - CHUNK_HEADER_BYTES && words[i + 1] == words[i])
			return arena_with_last_bin(bin);
	}
	return 0;
}

void each_free_chunk(struct scanner *scanner, struct range main_arena, chunk_visitor *visit,
		     void *context)
{
	struct chunk_walker walker = { scanner, visit, .context = context };
	uint64_t first = arena_with_last_bin(main_arena.end), arena = first;
	for (size_t count = 0; arena && count < MAX_ARENAS; count++) {
		arena = locate_arena(scanner, walk_arena(&walker, arena));
		if (arena == first)
			return;
	}
}
