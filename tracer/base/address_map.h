// A map from addresses to 64-bit values, in which neighbours are stored together.
//
// Programs allocate and free their blocks in runs, so one miss of the processor's cache serves
// several calls. An entry of a dense heap takes about 12 bytes. A zeroed struct is an empty map.
// Pointers to values last until the next insertion or removal.
#pragma once

#include "tracer/base/map.h"

// A run holds the 64 addresses that differ only in these bits.
enum { RUN_SHIFT = 4, RUN_LENGTH = 64, RUN_BITS = (RUN_LENGTH - 1) << RUN_SHIFT };
// A run has room for two values, or for a multiple of RUN_STEP.
enum { RUN_STEP = 8, RUN_CLASSES = RUN_LENGTH / RUN_STEP + 1 };

struct address_run {
	uint64_t present; // It has a bit for each address that has a value.
	uint64_t values[]; // In the order of their addresses.
};

struct address_map {
	struct map runs; // From an address without its RUN_BITS to a struct address_run.
	size_t count;
	struct address_run *spare[RUN_CLASSES]; // These lists are linked through `present`.
	GSList *slabs;
	uint64_t *unused; // This is the rest of the latest slab.
	size_t unused_words;
	size_t slab_words;
};

// Releases the memory and leaves an empty map.
void address_map_clear(struct address_map *map);
// The address must be absent. Its value starts as 0.
uint64_t *address_map_add(struct address_map *map, uint64_t address);
// The address must be present.
void address_map_remove(struct address_map *map, uint64_t address);
// Removes, in one pass, every entry whose value has a bit of `mask` set.
void address_map_remove_flagged(struct address_map *map, uint64_t mask);

static inline struct address_run *address_run_of(uint64_t word)
{
	return GSIZE_TO_POINTER(word);
}

static inline uint64_t address_bit(uint64_t address)
{
	return UINT64_C(1) << (address >> RUN_SHIFT) % RUN_LENGTH;
}

static inline uint64_t *address_run_value(struct address_run *run, uint64_t bit)
{
	return &run->values[__builtin_popcountll(run->present & (bit - 1))];
}

// Returns NULL if the address is absent.
static inline uint64_t *address_map_find(const struct address_map *map, uint64_t address)
{
	const uint64_t *found = map_find(&map->runs, address & ~(uint64_t)RUN_BITS);
	if (!found)
		return NULL;
	struct address_run *run = address_run_of(*found);
	uint64_t bit = address_bit(address);
	return run->present & bit ? address_run_value(run, bit) : NULL;
}

// A look-up misses the cache twice, so it is prefetched in two steps, some time apart.
__attribute__((always_inline)) static inline void
address_map_prefetch(const struct address_map *map, uint64_t later, uint64_t sooner)
{
	map_prefetch(&map->runs, later & ~(uint64_t)RUN_BITS);
	const uint64_t *found = map_find(&map->runs, sooner & ~(uint64_t)RUN_BITS);
	for (size_t line = 0; found && line < 3; line++)
		__builtin_prefetch((const char *)address_run_of(*found) + 64 * line);
}

// Visits the entries whose value has a bit of `mask` set, as map_next() does. Those of one run come
// together and in order.
static inline bool address_map_next(const struct address_map *map, uint64_t mask,
				    struct map_cursor *cursor)
{
	enum { SLOTS_AHEAD = 16 };
	unsigned first = cursor->next % RUN_LENGTH;
	for (size_t i = cursor->next / RUN_LENGTH; i < map->runs.capacity; i++, first = 0) {
		const struct map_slot *slot = &map->runs.slots[i];
		if (!first && i + SLOTS_AHEAD < map->runs.capacity)
			__builtin_prefetch(address_run_of(slot[SLOTS_AHEAD].value));
		if (!slot->tag)
			continue;
		struct address_run *run = address_run_of(slot->value);
		const uint64_t *value = address_run_value(run, UINT64_C(1) << first);
		for (uint64_t left = run->present >> first << first; left;
		     left &= left - 1, value++) {
			if (!(*value & mask))
				continue;
			uint64_t index = (uint64_t)__builtin_ctzll(left);
			*cursor =
				(struct map_cursor){ i * RUN_LENGTH + index + 1,
						     (slot->tag - 1) | index << RUN_SHIFT, *value };
			return true;
		}
	}
	return false;
}
