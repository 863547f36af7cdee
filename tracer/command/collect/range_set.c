#include "tracer/command/collect/range_set.h"

// The tree leads from each range's end to its start.

static int compare_addresses(const void *left, const void *right)
{
	return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static struct range range_at(GTreeNode *node)
{
	return (struct range){ GPOINTER_TO_SIZE(g_tree_node_value(node)),
			       GPOINTER_TO_SIZE(g_tree_node_key(node)) };
}

static void insert(GTree *set, uint64_t start, uint64_t end)
{
	if (start < end)
		g_tree_insert(set, GSIZE_TO_POINTER(end), GSIZE_TO_POINTER(start));
}

// Takes out all that overlap or touch `range`, and returns what they and it covered together.
static struct range take_neighbours(GTree *set, struct range range)
{
	struct range whole = range;
	for (GTreeNode *node; (node = g_tree_lower_bound(set, GSIZE_TO_POINTER(range.start))) &&
			      range_at(node).start <= range.end;) {
		whole = (struct range){ MIN(whole.start, range_at(node).start),
					MAX(whole.end, range_at(node).end) };
		g_tree_remove(set, g_tree_node_key(node));
	}
	return whole;
}

GTree *range_set_create(void)
{
	return g_tree_new(compare_addresses);
}

void range_set_add(GTree *set, struct range range)
{
	struct range whole = take_neighbours(set, range);
	insert(set, whole.start, whole.end);
}

void range_set_remove(GTree *set, struct range range)
{
	struct range whole = take_neighbours(set, range);
	insert(set, whole.start, range.start);
	insert(set, range.end, whole.end);
}

GArray *range_set_list(GTree *set)
{
	GArray *ranges = g_array_new(false, false, sizeof(struct range));
	for (GTreeNode *node = g_tree_node_first(set); node; node = g_tree_node_next(node)) {
		struct range range = range_at(node);
		g_array_append_val(ranges, range);
	}
	return ranges;
}
