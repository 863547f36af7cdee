// Keeps a program's own mappings in a tree, and cuts them as parts are unmapped.
#include "tracer/command/memory/own_mappings.h"

#include "tracer/base/order.h"
#include "tracer/base/ranges.h"

static int by_address(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
	return ORDER((uintptr_t)left, (uintptr_t)right);
}

void own_mappings_init(struct own_mappings *own)
{
	*own = (struct own_mappings){
		.by_end = g_tree_new_full(by_address, NULL, NULL, g_free),
		.groups = g_array_new(false, false, sizeof(struct mapping_group)),
	};
}

void own_mappings_clear(struct own_mappings *own)
{
	g_tree_unref(own->by_end);
	g_array_unref(own->groups);
	map_clear(&own->group_numbers);
}

static void insert(struct own_mappings *own, uint64_t start, uint64_t end, uint32_t group)
{
	struct own_mapping mapping = { { start, end }, group };
	if (start < end)
		g_tree_insert(own->by_end, GSIZE_TO_POINTER(end),
			      g_memdup2(&mapping, sizeof(mapping)));
}

void own_mappings_remove(struct own_mappings *own, struct range range)
{
	for (GTreeNode *node;
	     (node = g_tree_upper_bound(own->by_end, GSIZE_TO_POINTER(range.start)));) {
		struct own_mapping old = *(struct own_mapping *)g_tree_node_value(node);
		if (old.range.start >= range.end)
			return;
		g_tree_remove(own->by_end, g_tree_node_key(node));
		insert(own, old.range.start, range.start, old.group);
		insert(own, range.end, old.range.end, old.group);
	}
}

void own_mappings_add(struct own_mappings *own, struct range range, uint32_t site, bool counted)
{
	uint64_t *number = map_insert(&own->group_numbers, site);
	if (!*number) {
		struct mapping_group group = { .site = site, .counted = true };
		*number = g_array_append_val(own->groups, group)->len;
	}
	struct mapping_group *group =
		&g_array_index(own->groups, struct mapping_group, *number - 1);
	group->calls++;
	group->counted &= counted;
	own_mappings_remove(own, range);
	insert(own, range.start, range.end, *number - 1);
}

GArray *own_mappings_ranges(const struct own_mappings *own)
{
	GArray *set = ranges_new();
	for (GTreeNode *node = g_tree_node_first(own->by_end); node;
	     node = g_tree_node_next(node)) {
		const struct own_mapping *mapping = g_tree_node_value(node);
		ranges_add(set, mapping->range.start, mapping->range.end);
	}
	return set;
}
