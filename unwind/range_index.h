// Finds the address range that holds an address, among ranges that may nest or overlap.
#pragma once

#include <glib.h>
#include <stdint.h>

struct indexed_range {
	uint64_t start;
	uint64_t end;
	const void *value;
	uint64_t reach; // It is the highest end of this range and those before it.
};

// An index is a GArray of struct indexed_range: fill it, sort it, then search it.
GArray *range_index_create(void);
void range_index_add(GArray *index, uint64_t start, uint64_t end, const void *value);
void range_index_sort(GArray *index);

// Returns the last of the ranges that hold `address`, or NULL.
const struct indexed_range *range_index_find(const GArray *index, uint64_t address);
