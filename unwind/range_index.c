// Keeps ranges in a sorted array, and searches it by bisection.
#include "unwind/range_index.h"

#include <string.h>

GArray *range_index_create(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct indexed_range));
}

void range_index_add(GArray *index, uint64_t start, uint64_t end, const void *value)
{
	struct indexed_range range = { .start = start, .end = end, .value = value };

	g_array_append_val(index, range);
}

static uint8_t digit_of(const struct indexed_range *range, unsigned shift)
{
	return range->start >> shift;
}

// This is a radix sort: a large program has 200,000 symbols, and comparing is five times slower.
static void sort_by_start(struct indexed_range *ranges, size_t count)
{
	g_autofree struct indexed_range *spare = g_new(struct indexed_range, count);
	struct indexed_range *from = ranges, *to = spare;
	uint64_t varying = 0;

	for (size_t i = 0; i < count; i++)
		varying |= ranges[i].start ^ ranges[0].start;
	for (unsigned shift = 0; shift < 64 && varying >> shift; shift += 8) {
		size_t places[UINT8_MAX + 2] = { 0 };

		for (size_t i = 0; i < count; i++)
			places[digit_of(&from[i], shift) + 1]++;
		for (size_t digit = 1; digit <= UINT8_MAX; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[places[digit_of(&from[i], shift)]++] = from[i];
		to = from;
		from = from == ranges ? spare : ranges;
	}
	if (from != ranges)
		memcpy(ranges, from, count * sizeof(*ranges));
}

void range_index_sort(GArray *index)
{
	uint64_t reach = 0;

	sort_by_start((struct indexed_range *)index->data, index->len);
	for (size_t i = 0; i < index->len; i++) {
		struct indexed_range *range = &g_array_index(index, struct indexed_range, i);

		range->reach = reach = MAX(reach, range->end);
	}
}

const struct indexed_range *range_index_find(const GArray *index, uint64_t address)
{
	const struct indexed_range *ranges = (const struct indexed_range *)index->data;
	size_t low = 0;

	for (size_t high = index->len; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (ranges[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- > 0 && ranges[low].reach > address) {
		if (ranges[low].end > address)
			return &ranges[low];
	}
	return NULL;
}
