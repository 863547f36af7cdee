#include "tracer/command/leaks/ranges.h"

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
