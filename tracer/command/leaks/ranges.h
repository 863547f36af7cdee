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

// A new set.
GArray *ranges_subtract(const GArray *set, const GArray *holes);
bool ranges_contain(const GArray *set, uint64_t address);
// The index of the first range that ends above `address`, or the length of the set.
guint ranges_seek(const GArray *set, uint64_t address);

static inline struct range range_at(const GArray *set, guint index)
{
	return g_array_index(set, struct range, index);
}
