// A hash map from 64-bit keys to 64-bit values, for paths where GHashTable is too slow.
//
// A zeroed struct is an empty map. Any key but UINT64_MAX may be stored. Pointers to values last
// until the next insertion or removal.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
	uint64_t tag; // The key plus one, so that zeroed memory is empty.
	uint64_t value; // 0 in an empty slot.
};

struct map {
	struct map_slot *slots; // Open addressing with linear probing.
	size_t capacity; // A power of two, or 0.
	size_t count;
	size_t limit; // The count at which the map grows.
	unsigned shift; // From a hash to a slot.
};

// Releases the memory and leaves an empty map.
void map_clear(struct map *map);
// Declares an empty map that is released at the end of its scope.
#define AUTO_MAP(name) __attribute__((cleanup(map_clear))) struct map name = { 0 }

// Returns the element of `array` that `indexes` has for `key`. A new key
// appends a copy of `first`, which no other key needs, and its value in the map is that element's
// index plus one.
void *map_element(struct map *indexes, uint64_t key, GArray *array, const void *first);

void map_grow(struct map *map);
// Returns false if the key was absent.
bool map_remove(struct map *map, uint64_t key);
// Removes, in one pass, every entry whose value has a bit of `mask` set.
void map_remove_flagged(struct map *map, uint64_t mask);

static inline size_t map_home(const struct map *map, uint64_t tag)
{
	// Two rounds, because heap addresses come in strides. The top bits pick the slot, so
	// growing is one sequential pass. To copy a map, sort its keys or size the copy first.
	uint64_t hash = tag * UINT64_C(0x9e3779b97f4a7c15);
	return ((hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93)) >> map->shift;
}

// Returns the slot that holds `tag`, or the empty one where it belongs.
static inline struct map_slot *map_probe(const struct map *map, uint64_t tag)
{
	size_t i = map_home(map, tag);
	while (map->slots[i].tag != tag && map->slots[i].tag)
		i = (i + 1) & (map->capacity - 1);
	return &map->slots[i];
}

// Returns NULL if the key is absent.
static inline uint64_t *map_find(const struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;
	struct map_slot *slot = map_probe(map, key + 1);
	return slot->tag ? &slot->value : NULL;
}

// Returns the key's value, which starts as 0 if the key is new.
static inline uint64_t *map_insert(struct map *map, uint64_t key)
{
	if (G_UNLIKELY(map->count >= map->limit))
		map_grow(map);
	struct map_slot *slot = map_probe(map, key + 1);
	if (!slot->tag) {
		*slot = (struct map_slot){ .tag = key + 1 };
		map->count++;
	}
	return &slot->value;
}

// Unless it is inlined early, gcc takes it for a function without effect and drops the call.
__attribute__((always_inline)) static inline void map_prefetch(const struct map *map, uint64_t key)
{
	if (!map->slots)
		return;
	// A probe often runs on into the next cache line.
	const char *home = (const char *)&map->slots[map_home(map, key + 1)];
	__builtin_prefetch(home);
	__builtin_prefetch(home + 64);
}

struct map_cursor {
	size_t next;
	uint64_t key;
	uint64_t value;
};

// for (struct map_cursor entry = { 0 }; map_next(map, &entry);) visits every entry, in no order.
static inline bool map_next(const struct map *map, struct map_cursor *cursor)
{
	while (cursor->next < map->capacity) {
		const struct map_slot *slot = &map->slots[cursor->next++];
		if (slot->tag) {
			cursor->key = slot->tag - 1;
			cursor->value = slot->value;
			return true;
		}
	}
	return false;
}
