// Picks the heaviest items in one pass, and sorts only those that may be among them.
#include "tracer/command/findings/ranking.h"

#include <stdbool.h>

#include "tracer/base/order.h"

struct weighed_item {
	uint64_t weight;
	const char *item;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct weighed_item *a = left;
	const struct weighed_item *b = right;
	return a->weight != b->weight ? ORDER(b->weight, a->weight) : ORDER(a->item, b->item);
}

static void keep_heaviest(GArray *ranked, size_t limit)
{
	g_array_sort(ranked, heaviest_first);
	g_array_set_size(ranked, (guint)MIN(ranked->len, limit));
}

GPtrArray *rank_items(const void *items, size_t count, size_t item_size, weigh_item *weigh,
		      size_t limit, size_t *ret_total)
{
	g_autoptr(GArray) ranked = g_array_new(false, false, sizeof(struct weighed_item));
	uint64_t threshold = 0;
	size_t total = 0;
	for (size_t i = 0; i < count; i++) {
		const char *item = (const char *)items + i * item_size;
		struct weighed_item entry = { weigh(item), item };
		total += entry.weight != 0;
		if (entry.weight > threshold)
			g_array_append_val(ranked, entry);
		if (limit && ranked->len / 2 > limit) {
			keep_heaviest(ranked, limit);
			threshold = g_array_index(ranked, struct weighed_item, limit - 1).weight;
		}
	}
	keep_heaviest(ranked, limit);
	GPtrArray *heaviest = g_ptr_array_sized_new(ranked->len);
	for (guint i = 0; i < ranked->len; i++)
		g_ptr_array_add(heaviest,
				(void *)g_array_index(ranked, struct weighed_item, i).item);
	if (ret_total)
		*ret_total = total;
	return heaviest;
}
