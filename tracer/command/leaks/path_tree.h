// The paths from the roots to the blocks, folded by site: blocks share a path if they have the same
// site and are reached through the same sites. A path that comes back to a site, as in a list or a
// tree, goes on from its first visit there.
#pragma once

#include <glib.h>

#include "tracer/base/map.h"
#include "tracer/command/leaks/root_names.h"

// This stands in place of a site for a step through the program's own mappings.
#define MAPPED_STEP (NO_ID - 1)

struct path {
	uint32_t root;
	uint32_t parent; // NO_ID if it has one step.
	uint32_t site; // Of its last step; NO_ID for older blocks.
	uint32_t length;
	// The last call of path_extend() on it, which the next mostly repeats.
	uint32_t last_site;
	uint32_t last_extension;
	uint64_t blocks;
	uint64_t bytes;
	uint64_t mapped_bytes;
	uint64_t shared_bytes; // Of those, the ones that its root does not hold alone.
};

struct path_tree {
	GArray *paths; // Each comes after its parent.
	struct map extensions; // From a path or a root, and a site, to a path.
};

struct path_tree *path_tree_new(void);
void path_tree_free(struct path_tree *tree);

static inline struct path *path_at(const struct path_tree *tree, uint32_t path)
{
	return &g_array_index(tree->paths, struct path, path);
}

static inline uint32_t path_count(const struct path_tree *tree)
{
	return tree->paths->len;
}

uint32_t path_find_extension(struct path_tree *tree, uint32_t root, uint32_t from, uint32_t site);

// Returns the path that goes on to `site` from the path `from`, or from the root itself if that is
// NO_ID.
static inline uint32_t path_extend(struct path_tree *tree, uint32_t root, uint32_t from,
				   uint32_t site)
{
	const struct path *path = from == NO_ID ? NULL : path_at(tree, from);
	return path && path->last_site == site ? path->last_extension
					       : path_find_extension(tree, root, from, site);
}

// Gives the verdict the largest roots, and each site's largest paths as holdings.
void path_tree_export(const struct path_tree *tree, struct root_names *names,
		      struct verdict *verdict);
