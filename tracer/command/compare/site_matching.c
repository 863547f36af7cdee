// Pairs sites in passes, from the surest likeness to the weakest.
#include "tracer/command/compare/site_matching.h"

#include <xxhash.h>

#include "tracer/base/map.h"

enum likeness { SAME_FIGURES, SAME_BLOCK_SIZE, SAME_CALL_COUNT, SAME_NAMES, LIKENESS_COUNT };

static uint64_t key_of(const struct compared_site *site, enum likeness likeness, bool same_lines)
{
	const struct totals *totals = &site->sum.totals;
	uint64_t parts[4] = { same_lines ? site->lines : site->names };
	if (likeness == SAME_FIGURES || likeness == SAME_CALL_COUNT)
		parts[1] = (uint64_t)totals->allocations;
	if (likeness == SAME_FIGURES || likeness == SAME_BLOCK_SIZE)
		parts[2] =
			(uint64_t)totals->bytes_allocated / MAX((uint64_t)totals->allocations, 1);
	if (likeness == SAME_FIGURES)
		parts[3] = (uint64_t)totals->live_bytes;
	return XXH3_64bits(parts, sizeof(parts)) >> 1;
}

// Pairs the unmatched sites that have equal keys, in the order in which they first allocated.
static void pair_sites(struct compared_site *sites, uint32_t count, enum likeness likeness,
		       bool same_lines)
{
	// The sites of the base wait in a list for each key. Links are indexes plus one.
	AUTO_MAP(heads);
	g_autofree uint32_t *next = g_new(uint32_t, count);
	for (uint32_t i = count; i-- > 0 && sites[i].sign < 0;) {
		if (sites[i].match != NO_ID)
			continue;
		uint64_t *head = map_insert(&heads, key_of(&sites[i], likeness, same_lines));
		next[i] = (uint32_t)*head;
		*head = i + 1;
	}
	for (uint32_t i = 0; i < count && sites[i].sign > 0; i++) {
		uint64_t *head = sites[i].match == NO_ID
					 ? map_find(&heads, key_of(&sites[i], likeness, same_lines))
					 : NULL;
		if (!head || !*head)
			continue;
		sites[i].match = sites[*head - 1].match = i;
		*head = next[*head - 1];
	}
}

// This holds the change in all the sites that have the same names.
struct namesakes {
	uint32_t first;
	bool regrouped; // One of them has no partner.
	struct totals change;
};

// Calls that were only split over more lines, or joined on fewer, have not changed.
static void join_regrouped(struct compared_site *sites, uint32_t count)
{
	AUTO_MAP(indexes);
	g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct namesakes));
	for (uint32_t i = 0; i < count; i++) {
		struct namesakes *group = map_element(&indexes, sites[i].names, groups,
						      &(struct namesakes){ .first = i });
		group->regrouped |= sites[i].match == NO_ID;
		totals_add(&group->change, &sites[i].sum.totals, sites[i].sign);
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct namesakes *group = map_element(&indexes, sites[i].names, groups, NULL);
		const struct totals *change = &group->change;
		if (group->regrouped && !change->allocations && !change->bytes_allocated &&
		    !change->live_bytes)
			sites[i].match = group->first;
		else if (sites[i].match == NO_ID)
			sites[i].match = i;
	}
}

void match_sites(struct compared_site *sites, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		sites[i].match = NO_ID;
	for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++) {
		pair_sites(sites, count, likeness, true);
		pair_sites(sites, count, likeness, false);
	}
	join_regrouped(sites, count);
}
