// Recognises jemalloc's per-thread cache of addresses by its layout.
#include "tracer/allocators/internals/jemalloc_cache.h"

// jemalloc 5's rtree_ctx_t: entries that are indexed by their key, then those that were evicted.
enum { INDEXED_ENTRIES = 16, ENTRIES = INDEXED_ENTRIES + 8, EMPTY_KEY = 1, LEAF_ALIGNMENT = 64 };

// A key is a multiple of the span of a leaf. That is smaller in a jemalloc that was built for
// 57-bit addresses, as Debian 13's is.
enum { SPAN_OF_48_BITS = 1 << 30 };

struct cache_entry {
	uint64_t key;
	uint64_t leaf;
};

static bool fits(const struct snapshot *snapshot, struct cache_entry entry, size_t slot,
		 uint64_t span)
{
	return entry.key % span == 0 &&
	       (slot >= INDEXED_ENTRIES || entry.key / span % INDEXED_ENTRIES == slot) &&
	       entry.leaf % LEAF_ALIGNMENT == 0 && snapshot_mapping_at(snapshot, entry.leaf);
}

// Only its empty entries set it apart from a table that the program might have.
static bool is_cache(const struct snapshot *snapshot, const struct cache_entry entries[ENTRIES],
		     uint64_t span)
{
	bool has_empty = false;
	for (size_t slot = 0; slot < ENTRIES; slot++) {
		if (entries[slot].key == EMPTY_KEY && !entries[slot].leaf)
			has_empty = true;
		else if (!fits(snapshot, entries[slot], slot, span))
			return false;
	}
	return has_empty;
}

bool is_jemalloc_key(const struct snapshot *snapshot, struct scanner *scanner, uint64_t address)
{
	const struct mapping *mapping = snapshot_mapping_at(snapshot, address);
	if (!mapping)
		return false;
	struct cache_entry entries[2 * ENTRIES - 1];
	size_t before = MIN((address - mapping->start) / sizeof(*entries), ENTRIES - 1);
	size_t count = before + MIN((mapping->end - address) / sizeof(*entries), ENTRIES);
	if (!scanner_read(scanner, address - before * sizeof(*entries), entries,
			  count * sizeof(*entries)))
		return false;
	for (size_t first = 0; first + ENTRIES <= count; first++) {
		if (is_cache(snapshot, entries + first, SPAN_OF_48_BITS) ||
		    is_cache(snapshot, entries + first, JEMALLOC_KEY_ALIGNMENT))
			return true;
	}
	return false;
}
