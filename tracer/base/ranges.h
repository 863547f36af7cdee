// Sets of addresses, as GArrays of struct range.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/range.h"

GArray *ranges_new(void);
// Ignores an empty range. Ranges added in order of address keep the set normal.
void ranges_add(GArray *set, uint64_t start, uint64_t end);
// Sorts the ranges and joins those that touch. The functions below need normal sets.
void ranges_normalize(GArray *set);

// These keep the set normal, wherever the range lies.
void ranges_insert(GArray *set, struct range range);
void ranges_remove(GArray *set, struct range range);

// Returns a new set.
GArray *ranges_subtract(const GArray *set, const GArray *holes);
bool ranges_contain(const GArray *set, uint64_t address);
bool ranges_overlap(const GArray *set, struct range range);
// Returns the index of the first range that ends above `address`, or the length of the set.
guint ranges_seek(const GArray *set, uint64_t address);

// Gives the part of the range at `index` that lies within `bounds`. With ranges_seek() it walks a
// stretch of the set. Returns false once the ranges are past `bounds`.
bool ranges_clip(const GArray *set, guint index, struct range bounds, struct range *ret);

struct range_cursor {
	guint index;
	struct range range;
};

#define FOR_EACH_RANGE_WITHIN(part, set, bounds)                                        \
	for (struct range_cursor(part) = { .index = ranges_seek(set, (bounds).start) }; \
	     ranges_clip(set, (part).index, bounds, &(part).range); (part).index++)

static inline struct range range_at(const GArray *set, guint index)
{
	return g_array_index(set, struct range, index);
}
