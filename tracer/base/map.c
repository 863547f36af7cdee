// Grows and shrinks the open-addressed table behind struct map.
#include "tracer/base/map.h"

#include "tracer/base/table.h"

enum {
	FIRST_CAPACITY = 16,
	// Larger maps trade longer probes for memory.
	SPARSE_CAPACITY = 1 << 18,
	DISCARD_STEP = 1 << 17,
};

void map_clear(struct map *map)
{
	g_free(map->slots);
	*map = (struct map){ 0 };
}

void *map_element(struct map *indexes, uint64_t key, GArray *array, const void *first)
{
	uint64_t *index = map_insert(indexes, key);
	if (!*index)
		*index = g_array_append_vals(array, first, 1)->len;
	return array->data + (*index - 1) * g_array_get_element_size(array);
}

void map_grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
	map->limit = map->capacity <= SPARSE_CAPACITY ? map->capacity / 2 : map->capacity / 4 * 3;
	map->shift = (unsigned)__builtin_clzll(map->capacity) + 1;
	map->slots = table_alloc(map->capacity, sizeof(*map->slots));
	for (size_t i = 0; i < old.capacity; i++) {
		if (old.slots[i].tag)
			*map_probe(map, old.slots[i].tag) = old.slots[i];
		// The new table fills in order too, so the two are never resident in full together.
		if ((i + 1) % DISCARD_STEP == 0)
			table_discard(old.slots, (i + 1) * sizeof(*old.slots));
	}
	g_free(old.slots);
}

// Moves later entries back into the gap, so that no probe ends early.
static void vacate(struct map *map, size_t gap)
{
	size_t mask = map->capacity - 1;
	for (size_t i = (gap + 1) & mask; map->slots[i].tag; i = (i + 1) & mask) {
		if (((i - map_home(map, map->slots[i].tag)) & mask) >= ((i - gap) & mask)) {
			map->slots[gap] = map->slots[i];
			gap = i;
		}
	}
	map->slots[gap] = (struct map_slot){ 0 };
	map->count--;
}

bool map_remove(struct map *map, uint64_t key)
{
	if (!map->count)
		return false;
	struct map_slot *slot = map_probe(map, key + 1);
	if (!slot->tag)
		return false;
	vacate(map, (size_t)(slot - map->slots));
	return true;
}

void map_remove_flagged(struct map *map, uint64_t mask)
{
	if (!map->count)
		return;
	// From an empty slot onwards, each survivor's probe crosses only slots already settled.
	size_t start = 0;
	while (map->slots[start].tag)
		start++;
	for (size_t step = 1; step < map->capacity; step++) {
		struct map_slot *slot = &map->slots[(start + step) & (map->capacity - 1)];
		struct map_slot entry = *slot;
		if (!entry.tag)
			continue;
		*slot = (struct map_slot){ 0 };
		if (entry.value & mask)
			map->count--;
		else
			*map_probe(map, entry.tag) = entry;
	}
}
