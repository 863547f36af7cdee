// Searches the reachable blocks breadth first, from one rank of roots at a time. A copy of a
// pointer on a stack or in a register comes and goes, so it takes nothing away from a variable.
#include "tracer/command/leaks/holders.h"

#include "tracer/base/table.h"
#include "tracer/command/leaks/path_tree.h"

// A block's label is its path once it is visited, and until then its owner.
#define UNVISITED (UINT32_C(1) << 31)
#define SHARED (UINT32_C(1) << 30) // Another root of the same rank leads to it too.
#define NOT_REACHABLE (SHARED | NO_PATH)
#define NO_PATH (SHARED - 1)

struct holder_search {
	const struct check *check;
	struct root_names *names;
	struct path_tree *tree;
	uint32_t *labels; // By block.
	size_t queued;
	uint32_t first_path; // Of the current rank: each path is made while its root's rank is
			     // searched.
	bool some_shared;
};

static enum root_kind rank_of(enum root_kind kind)
{
	return kind == ROOT_TLS ? ROOT_GLOBAL : kind;
}

// Whether the label is a path that the current rank has made, and has no flag.
static bool is_of_this_rank(const struct holder_search *search, uint32_t label)
{
	return label >= search->first_path && label < NO_PATH;
}

// Follows a pointer from a block whose path is `from`, or from a root.
static inline void visit(struct holder_search *search, uint32_t root, uint32_t from,
			 struct edge edge)
{
	uint32_t *label = &search->labels[edge.target];
	if (*label & UNVISITED) {
		if (!edge_holds(search->check, edge))
			return;
		const struct block_owner *owner =
			owner_at(&search->check->owners, *label & ~UNVISITED);
		*label = path_extend(search->tree, root, from,
				     owner->provenance == ALLOCATED_HERE ? owner->site : NO_ID);
		search->check->queue[search->queued++] = edge.target;
	} else if (*label != from && is_of_this_rank(search, *label) &&
		   path_at(search->tree, *label)->root != root && edge_holds(search->check, edge)) {
		*label |= SHARED;
		search->some_shared = true;
	}
}

// A block in use holds the one around it, as if it pointed there.
static struct edge edge_to_outer(const struct check *check, uint32_t block)
{
	return (struct edge){ check->index.blocks[block].outer, 0 };
}

static void spread(struct holder_search *search, size_t first)
{
	const struct check *check = search->check;
	for (size_t next = first; next < search->queued; next++) {
		prefetch_edges(check, check->queue + next, search->queued - next, search->labels,
			       sizeof(*search->labels));
		uint32_t block = check->queue[next], path = search->labels[block] & ~SHARED;
		uint32_t root = path_at(search->tree, path)->root;
		struct edges edges = followed_edges(check, block);
		for (size_t i = 0; i < edges.count; i++)
			visit(search, root, path, edges.all[i]);
		if (check->marks[block].nested)
			visit(search, root, path, edge_to_outer(check, block));
	}
}

// All that a shared block leads to is shared too. This empties the queue.
static void spread_sharing(struct holder_search *search)
{
	const struct check *check = search->check;
	size_t count = 0;
	for (uint32_t i = 0; search->some_shared && i < check->index.count; i++) {
		if (is_of_this_rank(search, search->labels[i] ^ SHARED))
			check->queue[count++] = i;
	}
	for (size_t next = 0; next < count; next++) {
		prefetch_edges(check, check->queue + next, count - next, search->labels,
			       sizeof(*search->labels));
		struct edges edges = followed_edges(check, check->queue[next]);
		for (size_t i = 0; i < edges.count; i++) {
			const struct edge *edge = &edges.all[i];
			if (is_of_this_rank(search, search->labels[edge->target]) &&
			    edge_holds(check, *edge)) {
				search->labels[edge->target] |= SHARED;
				check->queue[count++] = edge->target;
			}
		}
	}
	search->queued = 0;
	search->some_shared = false;
	search->first_path = path_count(search->tree);
}

// Returns the ranks that have pointers to blocks that may still be unvisited, as a set of bits.
static unsigned search_rank(struct holder_search *search, enum root_kind rank)
{
	const struct pointer_graph *graph = &search->check->graph;
	unsigned ranks = 0;
	for (size_t part = graph->first_root_part; part < graph->part_count; part++) {
		const struct edges *edges = &graph->parts[part];
		for (size_t i = 0; i < edges->count; i++) {
			uint32_t label = search->labels[edges->all[i].target];
			if (!(label & UNVISITED) && !is_of_this_rank(search, label))
				continue;
			uint32_t root =
				root_at(search->names, edges->places[i], edges->all[i].target);
			enum root_kind its_rank = rank_of(root_kind_of(search->names, root));
			ranks |= 1U << its_rank;
			if (its_rank == rank)
				visit(search, root, NO_ID, edges->all[i]);
		}
	}
	spread(search, 0);
	spread_sharing(search);
	return ranks;
}

// What is left is older than the trace, with no root that leads to it, or else the runtime's.
static void search_leftovers(struct holder_search *search, enum provenance provenance)
{
	const struct check *check = search->check;
	uint32_t root = unknown_root(search->names, provenance);
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (search->labels[i] & UNVISITED &&
		    (provenance != UNSEEN || owner_of(check, i)->provenance == UNSEEN))
			visit(search, root, NO_ID, (struct edge){ i, 0 });
	}
	spread(search, 0);
	spread_sharing(search);
}

static bool any_unvisited(const struct holder_search *search)
{
	uint32_t all = 0;
	for (uint32_t i = 0; i < search->check->index.count; i++)
		all |= search->labels[i];
	return all & UNVISITED;
}

static void count_blocks(const struct holder_search *search)
{
	const struct check *check = search->check;
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (search->labels[i] == NOT_REACHABLE ||
		    check->index.blocks[i].state != BLOCK_LIVE)
			continue;
		struct path *path = path_at(search->tree, search->labels[i] & ~SHARED);
		if (path->site == NO_ID)
			continue;
		path->blocks++;
		path->bytes += check->index.blocks[i].size;
		path->shared_bytes += search->labels[i] & SHARED ? check->index.blocks[i].size : 0;
	}
}

void find_holders(const struct check *check, struct verdict *verdict)
{
	g_autofree uint32_t *labels = table_alloc(check->index.count, sizeof(*labels));
	for (uint32_t i = 0; i < check->index.count; i++)
		labels[i] = reported_kind(check, i) == LEAK_REACHABLE
				    ? UNVISITED | check->index.blocks[i].owner
				    : NOT_REACHABLE;
	struct holder_search search = { check, root_names_new(check), path_tree_new(),
					.labels = labels };
	unsigned ranks = 1U << ROOT_GLOBAL;
	for (enum root_kind rank = ROOT_GLOBAL; rank < ROOT_KIND_COUNT; rank++) {
		if (ranks >> rank & 1)
			ranks = search_rank(&search, rank);
	}
	if (any_unvisited(&search)) {
		search_leftovers(&search, UNSEEN);
		search_leftovers(&search, ALLOCATED_HERE);
	}
	count_blocks(&search);
	path_tree_export(search.tree, search.names, verdict);
	path_tree_free(search.tree);
	root_names_free(search.names);
}
