// Builds the tree of paths, and prunes it for the verdict.
#include "tracer/command/leaks/path_tree.h"

#include <stdlib.h>

#include "tracer/base/order.h"

// A path is kept if it is among the largest of its site, or leads to a share of all that is held.
enum { PATHS_PER_SITE = 8, SMALLEST_SHARE = 1000, LARGEST_ROOTS = 100 };

struct path_tree *path_tree_new(void)
{
	struct path_tree *tree = g_new0(struct path_tree, 1);
	tree->paths = g_array_new(FALSE, FALSE, sizeof(struct path));
	return tree;
}

void path_tree_free(struct path_tree *tree)
{
	g_array_unref(tree->paths);
	map_clear(&tree->extensions);
	g_free(tree);
}

// A path of the greatest length gives up its last step for the new one.
static uint32_t make_extension(struct path_tree *tree, uint32_t root, uint32_t from, uint32_t site)
{
	for (uint32_t step = from; step != NO_ID; step = path_at(tree, step)->parent) {
		if (path_at(tree, step)->site == site)
			return step;
	}
	uint32_t length = from == NO_ID ? 0 : path_at(tree, from)->length;
	if (length == MAX_PATH_LENGTH)
		return path_extend(tree, root, path_at(tree, from)->parent, site);
	struct path path = {
		root, from, site, length + 1, site, .last_extension = path_count(tree)
	};
	return g_array_append_val(tree->paths, path)->len - 1;
}

uint32_t path_find_extension(struct path_tree *tree, uint32_t root, uint32_t from, uint32_t site)
{
	uint64_t key = (uint64_t)(from == NO_ID ? 2 * root + 1 : 2 * from) << 32 | site;
	const uint64_t *known = map_find(&tree->extensions, key);
	uint32_t path = known ? (uint32_t)*known : make_extension(tree, root, from, site);
	if (!known)
		*map_insert(&tree->extensions, key) = path;
	if (from != NO_ID) {
		path_at(tree, from)->last_site = site;
		path_at(tree, from)->last_extension = path;
	}
	return path;
}

struct ranked {
	uint32_t class; // Only those of one class compete.
	uint32_t index;
	uint64_t weight;
};

static int by_class_then_weight(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return ORDER(a->class, b->class) ?: ORDER(b->weight, a->weight) ?: ORDER(a->index, b->index);
}

// Sets `kept` for the heaviest of each class.
static void keep_heaviest(GArray *ranked, unsigned limit, bool *kept)
{
	g_array_sort(ranked, by_class_then_weight);
	const struct ranked *all = (const void *)ranked->data;
	for (guint i = 0; i < ranked->len; i++)
		kept[all[i].index] |= i < limit || all[i - limit].class != all[i].class;
}

struct exporter {
	const struct path_tree *tree;
	uint64_t *totals; // By path: its bytes, and those of the paths that go on from it.
	bool *kept_paths;
	struct root *roots; // By number.
	bool *kept_roots;
};

// Returns all that is held.
static uint64_t sum_up(const struct exporter *exporter)
{
	uint64_t all = 0;
	for (uint32_t i = path_count(exporter->tree); i--;) {
		const struct path *path = path_at(exporter->tree, i);
		exporter->totals[i] += path->bytes;
		if (path->parent != NO_ID)
			exporter->totals[path->parent] += exporter->totals[i];
		exporter->roots[path->root].held_bytes += path->bytes;
		exporter->roots[path->root].retained_bytes += path->bytes - path->shared_bytes;
		exporter->roots[path->root].mapped_bytes += path->mapped_bytes;
		all += path->bytes;
	}
	return all;
}

static void choose(const struct exporter *exporter, uint32_t root_total)
{
	uint64_t all = sum_up(exporter);
	g_autoptr(GArray) ranked = g_array_new(FALSE, FALSE, sizeof(struct ranked));
	for (uint32_t i = 0; i < path_count(exporter->tree); i++) {
		const struct path *path = path_at(exporter->tree, i);
		exporter->kept_paths[i] = exporter->totals[i] > all / SMALLEST_SHARE;
		if (path->blocks)
			g_array_append_vals(ranked, &(struct ranked){ path->site, i, path->bytes },
					    1);
	}
	keep_heaviest(ranked, PATHS_PER_SITE, exporter->kept_paths);
	for (uint32_t i = path_count(exporter->tree); i--;) {
		const struct path *path = path_at(exporter->tree, i);
		exporter->kept_roots[path->root] |= exporter->kept_paths[i];
		if (path->parent != NO_ID)
			exporter->kept_paths[path->parent] |= exporter->kept_paths[i];
	}
	g_array_set_size(ranked, 0);
	for (uint32_t i = 0; i < root_total; i++) {
		const struct root *root = &exporter->roots[i];
		struct ranked each = { 0, i, root->retained_bytes + root->mapped_bytes };
		if (root->held_bytes || root->mapped_bytes)
			g_array_append_val(ranked, each);
	}
	keep_heaviest(ranked, LARGEST_ROOTS, exporter->kept_roots);
}

// Returns each root's index in the verdict.
static uint32_t *export_roots(const struct exporter *exporter, struct root_names *names,
			      struct verdict *verdict)
{
	uint32_t *indexes = g_new(uint32_t, root_count(names));
	GArray *roots = g_array_new(FALSE, FALSE, sizeof(struct root));
	for (uint32_t i = 0; i < root_count(names); i++) {
		indexes[i] = roots->len;
		if (!exporter->kept_roots[i])
			continue;
		struct root root = exporter->roots[i];
		root.name = root_name(names, i);
		root.kind = root_kind_of(names, i);
		g_array_append_val(roots, root);
	}
	verdict->root_count = roots->len;
	verdict->roots = (void *)g_array_free(roots, FALSE);
	return indexes;
}

void path_tree_export(const struct path_tree *tree, struct root_names *names,
		      struct verdict *verdict)
{
	g_autofree uint64_t *totals = g_new0(uint64_t, path_count(tree));
	g_autofree bool *kept_paths = g_new0(bool, path_count(tree));
	g_autofree struct root *roots = g_new0(struct root, root_count(names));
	g_autofree bool *kept_roots = g_new0(bool, root_count(names));
	const struct exporter exporter = { tree, totals, kept_paths, roots, kept_roots };
	choose(&exporter, root_count(names));
	g_autofree uint32_t *root_indexes = export_roots(&exporter, names, verdict);
	g_autofree uint32_t *indexes = g_new(uint32_t, path_count(tree));
	GArray *holdings = g_array_new(FALSE, FALSE, sizeof(struct holding));
	for (uint32_t i = 0; i < path_count(tree); i++) {
		const struct path *path = path_at(tree, i);
		indexes[i] = holdings->len;
		struct holding holding = { root_indexes[path->root],
					   path->parent == NO_ID ? NO_ID : indexes[path->parent],
					   path->site == MAPPED_STEP ? NO_ID : path->site,
					   path->blocks,
					   path->bytes,
					   totals[i],
					   path->site == MAPPED_STEP };
		if (kept_paths[i])
			g_array_append_val(holdings, holding);
	}
	verdict->holding_count = holdings->len;
	verdict->holdings = (void *)g_array_free(holdings, FALSE);
}
