// Builds, searches and combines sets of addresses.
#include "tracer/base/ranges.h"

#include "tracer/base/order.h"

GArray *ranges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct range));
}

static bool extend(struct range *range, uint64_t start, uint64_t end)
{
	if (start < range->start || start > range->end)
		return false;
	range->end = MAX(range->end, end);
	return true;
}

void ranges_add(GArray *set, uint64_t start, uint64_t end)
{
	struct range range = { start, end };
	if (start < end &&
	    !(set->len && extend(&g_array_index(set, struct range, set->len - 1), start, end)))
		g_array_append_val(set, range);
}

static int by_start(const void *left, const void *right)
{
	return ORDER(((const struct range *)left)->start, ((const struct range *)right)->start);
}

void ranges_normalize(GArray *set)
{
	g_array_sort(set, by_start);
	struct range *ranges = (void *)set->data;
	guint count = 0;
	for (guint i = 0; i < set->len; i++) {
		if (!count || !extend(&ranges[count - 1], ranges[i].start, ranges[i].end))
			ranges[count++] = ranges[i];
	}
	g_array_set_size(set, count);
}

guint ranges_seek(const GArray *set, uint64_t address)
{
	guint low = 0;
	for (guint high = set->len; low < high;) {
		guint middle = low + (high - low) / 2;
		if (range_at(set, middle).end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool ranges_contain(const GArray *set, uint64_t address)
{
	guint i = ranges_seek(set, address);
	return i < set->len && range_at(set, i).start <= address;
}

bool ranges_clip(const GArray *set, guint index, struct range bounds, struct range *ret)
{
	if (index >= set->len)
		return false;
	struct range range = range_at(set, index);
	*ret = (struct range){ MAX(range.start, bounds.start), MIN(range.end, bounds.end) };
	return ret->start < ret->end;
}

bool ranges_overlap(const GArray *set, struct range range)
{
	struct range part;
	return ranges_clip(set, ranges_seek(set, range.start), range, &part);
}

// Takes out the ranges that overlap or touch `*range`, and widens it to what they covered. Returns
// the index at which they were.
static guint take_neighbours(GArray *set, struct range *range)
{
	guint first = ranges_seek(set, MAX(range->start, 1) - 1), end = first;
	for (; end < set->len && range_at(set, end).start <= range->end; end++) {
		range->start = MIN(range->start, range_at(set, end).start);
		range->end = MAX(range->end, range_at(set, end).end);
	}
	g_array_remove_range(set, first, end - first);
	return first;
}

static void insert_at(GArray *set, guint index, struct range range)
{
	if (range.start < range.end)
		g_array_insert_val(set, index, range);
}

void ranges_insert(GArray *set, struct range range)
{
	guint index = take_neighbours(set, &range);
	insert_at(set, index, range);
}

void ranges_remove(GArray *set, struct range range)
{
	if (range.start >= range.end)
		return;
	struct range whole = range;
	guint index = take_neighbours(set, &whole);
	insert_at(set, index, (struct range){ range.end, whole.end });
	insert_at(set, index, (struct range){ whole.start, range.start });
}

GArray *ranges_subtract(const GArray *set, const GArray *holes)
{
	GArray *rest = ranges_new();
	for (guint i = 0; i < set->len; i++) {
		struct range range = range_at(set, i);
		for (guint j = ranges_seek(holes, range.start);
		     j < holes->len && range_at(holes, j).start < range.end; j++) {
			ranges_add(rest, range.start, range_at(holes, j).start);
			range.start = range_at(holes, j).end;
		}
		ranges_add(rest, range.start, range.end);
	}
	return rest;
}
