// Numbers the words of the untraced memory, and sets their bits by ranges.
#include "tracer/command/leaks/word_map.h"

#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "tracer/base/table.h"

enum { WORD = sizeof(uint64_t), GROUP_SIZE = GROUP_WORDS * WORD, ZONE_SIZE = ZONE_WORDS * WORD };

struct word_map *word_map_new(GArray *memory, uint32_t limit)
{
	struct word_map *map = g_new0(struct word_map, 1);
	map->memory = g_array_ref(memory);
	uint64_t words = 0;
	FOR_EACH_ELEMENT (const struct range, range, memory) {
		for (uint64_t zone = range->start / ZONE_SIZE; zone * ZONE_SIZE < range->end;
		     zone++) {
			if (map_find(&map->zones, zone))
				continue;
			*map_insert(&map->zones, zone) = words;
			words += ZONE_WORDS;
		}
	}
	if (words > limit) {
		word_map_free(map);
		return NULL;
	}
	if (words)
		map->hull = (struct range){ range_at(memory, 0).start,
					    range_at(memory, memory->len - 1).end };
	map->group_count = words / GROUP_WORDS;
	map->groups = table_alloc(map->group_count, sizeof(*map->groups));
	return map;
}

void word_map_free(struct word_map *map)
{
	if (!map)
		return;
	g_array_unref(map->memory);
	map_clear(&map->zones);
	g_free(map->groups);
	g_free(map);
}

static uint64_t next_group(uint64_t address)
{
	return (address | (GROUP_SIZE - 1)) + 1;
}

void word_map_set_kind(struct word_map *map, struct range range, enum untraced_kind kind)
{
	FOR_EACH_RANGE_WITHIN (part, map->memory, range) {
		for (uint64_t at = part.range.start; at < part.range.end; at = next_group(at))
			group_at(map, at)->kind = kind;
	}
}

void word_map_set_exact(struct word_map *map, struct range range)
{
	FOR_EACH_RANGE_WITHIN (part, map->memory, range) {
		for (uint64_t at = part.range.start; at < part.range.end; at = next_group(at))
			group_at(map, at)->is_exact = true;
	}
}

void word_map_set_inside(struct word_map *map, struct range range)
{
	for (uint64_t at = range.start; at < range.end; at = next_group(at)) {
		uint32_t word = word_number(map, at);
		uint64_t count = (MIN(next_group(at), range.end) - at + WORD - 1) / WORD;
		group_of(map, word)->inside |= UINT64_MAX >> (GROUP_WORDS - count)
								     << word % GROUP_WORDS;
	}
}
