// A few bits for each word of the untraced memory: the heap from before an attach, and the mappings
// that the program divides up itself. They take a sixteenth of that memory, however small its
// blocks are.
#pragma once

#include <glib.h>

#include "tracer/base/map.h"
#include "tracer/base/range.h"
#include "tracer/protocol/event.h"

enum untraced_kind {
	UNTRACED_OLDER_MAPPING,
	UNTRACED_OLDER_HEAP,
	UNTRACED_OWN_MAPPING, // We saw the program map it.
};

enum { GROUP_WORDS = 64, ZONE_WORDS = 1 << 15 };

struct word_group {
	uint64_t inside; // The words that are untraced memory.
	uint64_t starts; // Those at which a piece begins.
	uint64_t pointers;
	uint32_t starts_before; // In all earlier groups.
	enum untraced_kind kind : 8;
	bool is_exact; // The allocator's headers have told the starts, so they are no guesses.
};

// Words are numbered in order of address, through the zones that hold any of the memory.
struct word_map {
	GArray *memory; // A set of ranges, of touched pages only.
	struct map zones; // From a zone of the address space to the number of its first word.
	struct range hull;
	struct word_group *groups;
	size_t group_count;
};

// Returns NULL if `memory` has more words than `limit`.
struct word_map *word_map_new(GArray *memory, uint32_t limit);
void word_map_free(struct word_map *map);

void word_map_set_kind(struct word_map *map, struct range range, enum untraced_kind kind);
void word_map_set_exact(struct word_map *map, struct range range);
void word_map_set_inside(struct word_map *map, struct range range);

// Returns NO_ID outside the zones.
static inline uint32_t word_number(const struct word_map *map, uint64_t address)
{
	if (address - map->hull.start >= map->hull.end - map->hull.start)
		return NO_ID;
	uint64_t word = address / sizeof(uint64_t);
	const uint64_t *first = map_find(&map->zones, word / ZONE_WORDS);
	return first ? (uint32_t)(*first + word % ZONE_WORDS) : NO_ID;
}

static inline struct word_group *group_of(const struct word_map *map, uint32_t word)
{
	return &map->groups[word / GROUP_WORDS];
}

// The address must lie in the map's memory.
static inline struct word_group *group_at(const struct word_map *map, uint64_t address)
{
	return group_of(map, word_number(map, address));
}

static inline uint64_t bit_of(uint32_t word)
{
	return UINT64_C(1) << word % GROUP_WORDS;
}

static inline void word_map_set_start(struct word_map *map, uint64_t address)
{
	uint32_t word = word_number(map, address);
	if (word != NO_ID)
		group_of(map, word)->starts |= bit_of(word);
}
