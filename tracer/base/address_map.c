// Moves the runs of a struct address_map to larger or smaller places as they change.
#include "tracer/base/address_map.h"

#include <string.h>

#include "tracer/base/table.h"

// Slabs double, since a trace may have thousands of processes with a few blocks each.
enum { FIRST_SLAB_WORDS = 256, LARGEST_SLAB_WORDS = 1 << 20, SMALLEST_RUN = 2 };

static unsigned class_of(unsigned count)
{
	return count <= SMALLEST_RUN ? 0 : (count + RUN_STEP - 1) / RUN_STEP;
}

static unsigned count_of(const struct address_run *run)
{
	return (unsigned)__builtin_popcountll(run->present);
}

static struct address_run *take_run(struct address_map *map, unsigned class)
{
	struct address_run *run = map->spare[class];
	if (run) {
		map->spare[class] = address_run_of(run->present);
		return run;
	}
	size_t words = 1 + (class ? class * RUN_STEP : SMALLEST_RUN);
	if (map->unused_words < words) {
		map->slab_words = CLAMP(2 * map->slab_words, FIRST_SLAB_WORDS, LARGEST_SLAB_WORDS);
		map->unused = table_alloc(map->slab_words, sizeof(uint64_t));
		map->unused_words = map->slab_words;
		map->slabs = g_slist_prepend(map->slabs, map->unused);
	}
	map->unused += words;
	map->unused_words -= words;
	return (struct address_run *)(map->unused - words);
}

static void give_back_run(struct address_map *map, struct address_run *run, unsigned class)
{
	run->present = (uintptr_t)map->spare[class];
	map->spare[class] = run;
}

// Gives the run at *place, which has room for `before` values, room for `after` instead.
static struct address_run *refit(struct address_map *map, uint64_t *place, unsigned before,
				 unsigned after)
{
	struct address_run *run = address_run_of(*place);
	if (class_of(before) == class_of(after))
		return run;
	struct address_run *moved = take_run(map, class_of(after));
	memcpy(moved, run, sizeof(*run) + MIN(before, after) * sizeof(*run->values));
	give_back_run(map, run, class_of(before));
	*place = (uintptr_t)moved;
	return moved;
}

void address_map_clear(struct address_map *map)
{
	map_clear(&map->runs);
	g_slist_free_full(map->slabs, g_free);
	*map = (struct address_map){ 0 };
}

uint64_t *address_map_add(struct address_map *map, uint64_t address)
{
	uint64_t *place = map_insert(&map->runs, address & ~(uint64_t)RUN_BITS);
	if (!*place) {
		*place = (uintptr_t)take_run(map, 0);
		address_run_of(*place)->present = 0;
	}
	unsigned count = count_of(address_run_of(*place));
	struct address_run *run = refit(map, place, count, count + 1);
	uint64_t *value = address_run_value(run, address_bit(address));
	if (value < run->values + count)
		memmove(value + 1, value, (size_t)(run->values + count - value) * sizeof(*value));
	run->present |= address_bit(address);
	map->count++;
	*value = 0;
	return value;
}

void address_map_remove(struct address_map *map, uint64_t address)
{
	uint64_t *place = map_find(&map->runs, address & ~(uint64_t)RUN_BITS);
	struct address_run *run = address_run_of(*place);
	unsigned count = count_of(run);
	uint64_t *value = address_run_value(run, address_bit(address));
	memmove(value, value + 1, (size_t)(run->values + count - 1 - value) * sizeof(*value));
	run->present &= ~address_bit(address);
	map->count--;
	run = refit(map, place, count, count - 1);
	if (count == 1) {
		give_back_run(map, run, 0);
		map_remove(&map->runs, address & ~(uint64_t)RUN_BITS);
	}
}

void address_map_remove_flagged(struct address_map *map, uint64_t mask)
{
	const uint64_t emptied = 1; // No run lies at an odd address.
	for (size_t i = 0; i < map->runs.capacity; i++) {
		uint64_t *place = &map->runs.slots[i].value;
		struct address_run *run = address_run_of(*place);
		if (!run)
			continue;
		unsigned count = 0, kept = 0;
		for (uint64_t left = run->present; left; left &= left - 1) {
			uint64_t value = run->values[kept] = run->values[count++];
			run->present ^= value & mask ? left & -left : 0;
			kept += !(value & mask);
		}
		map->count -= count - kept;
		run = refit(map, place, count, kept);
		if (!kept) {
			give_back_run(map, run, 0);
			*place = emptied;
		}
	}
	map_remove_flagged(&map->runs, emptied);
}
