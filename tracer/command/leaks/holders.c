// Searches the reachable blocks breadth first, from one rank of roots at a time. A copy of a
// pointer on a stack or in a register comes and goes, so it takes nothing away from a variable.
#include "tracer/command/leaks/holders.h"

#include "tracer/base/for_each.h"
#include "tracer/base/table.h"
#include "tracer/command/leaks/path_tree.h"
#include "tracer/command/leaks/piece_graph.h"
#include "tracer/command/leaks/python_variables.h"

// A node's label is its path once it is visited, and until then its site, with this bit set.
#define UNVISITED (UINT32_C(1) << 31)
#define SHARED (UINT32_C(1) << 30) // Another root of the same rank leads to it too.
#define NOT_REACHABLE (SHARED | NO_PATH)
#define NO_PATH (SHARED - 1)

struct holder_search {
	const struct check *check;
	struct root_names *names;
	struct path_tree *tree;
	const struct piece_graph *pieces; // Or NULL. It adds nodes to the blocks.
	uint32_t node_count;
	uint32_t *labels; // By node.
	uint32_t *queue;
	size_t queued;
	uint32_t first_path; // Of the current rank: each path is made while its root's rank is
			     // searched.
	bool some_shared;
	bool follows_only_links; // The edges between blocks include those of Python's collector.
	bool takes_only_own_variables;
};

static enum root_kind rank_of(enum root_kind kind)
{
	return kind == ROOT_TLS ? ROOT_GLOBAL : kind;
}

// Returns whether the label is a path that the current rank has made, and has no flag.
static bool is_of_this_rank(const struct holder_search *search, uint32_t label)
{
	return label >= search->first_path && label < NO_PATH;
}

// NO_ID and MAPPED_STEP have the bit UNVISITED already.
static uint32_t site_in(uint32_t label)
{
	return label >= MAPPED_STEP ? label : label & ~UNVISITED;
}

// Follows a pointer from a node whose path is `from`, or from a root.
static inline void visit(struct holder_search *search, uint32_t root, uint32_t from,
			 struct edge edge)
{
	uint32_t *label = &search->labels[edge.target];
	if (*label & UNVISITED) {
		if (!edge_holds(search->check, edge))
			return;
		*label = path_extend(search->tree, root, from, site_in(*label));
		search->queue[search->queued++] = edge.target;
	} else if (*label != from && is_of_this_rank(search, *label) &&
		   path_at(search->tree, *label)->root != root && edge_holds(search->check, edge)) {
		*label |= SHARED;
		search->some_shared = true;
	}
}

static inline void share(struct holder_search *search, G_GNUC_UNUSED uint32_t root,
			 G_GNUC_UNUSED uint32_t from, struct edge edge)
{
	if (is_of_this_rank(search, search->labels[edge.target]) &&
	    edge_holds(search->check, edge)) {
		search->labels[edge.target] |= SHARED;
		search->queue[search->queued++] = edge.target;
	}
}

// It works as prefetch_edges() does, in three steps.
__attribute__((always_inline)) static inline void prefetch_links(const struct holder_search *search,
								 size_t next)
{
	enum { DISTANCE = 6, TARGETS = 4 };
	const struct piece_graph *pieces = search->pieces;
	const uint32_t *queue = search->queue + next;
	if (search->queued - next <= 3 * DISTANCE)
		return;
	__builtin_prefetch(&pieces->firsts[queue[3 * DISTANCE]]);
	__builtin_prefetch(&pieces->links[pieces->firsts[queue[2 * DISTANCE]]]);
	const uint32_t *first = &pieces->firsts[queue[DISTANCE]];
	for (size_t i = first[0]; i < MIN(first[1], (size_t)first[0] + TARGETS); i++) {
		if (pieces->links[i] != NO_ID)
			__builtin_prefetch(&search->labels[pieces->links[i]]);
	}
}

typedef void edge_follower(struct holder_search *search, uint32_t root, uint32_t from,
			   struct edge edge);

// Follows the pointers of the queued nodes, and of those that `follow` queues. A block in use holds
// the one around it, as if it pointed there.
__attribute__((always_inline)) static inline void empty_queue(struct holder_search *search,
							      edge_follower *follow)
{
	const struct check *check = search->check;
	const struct piece_graph *pieces = search->pieces;
	for (size_t next = 0; next < search->queued; next++) {
		if (pieces)
			prefetch_links(search, next);
		else
			prefetch_edges(check, search->queue + next, search->queued - next,
				       search->labels, sizeof(*search->labels));
		uint32_t node = search->queue[next], path = search->labels[node] & ~SHARED;
		uint32_t root = path_at(search->tree, path)->root;
		for (size_t i = pieces ? pieces->firsts[node] : 0;
		     pieces && i < pieces->firsts[node + 1]; i++) {
			if (pieces->links[i] != NO_ID)
				follow(search, root, path, (struct edge){ pieces->links[i], 0 });
		}
		if (node >= check->index.count || search->follows_only_links)
			continue;
		struct edges edges = followed_edges(check, node);
		for (size_t i = 0; i < edges.count; i++)
			follow(search, root, path, edges.all[i]);
		if (check->marks[node].nested)
			follow(search, root, path,
			       (struct edge){ check->index.blocks[node].outer, 0 });
	}
	search->queued = 0;
}

// Spreads the paths from the nodes that the rank's roots point to. All that a shared node leads to
// is shared too.
static void spread_paths(struct holder_search *search)
{
	empty_queue(search, visit);
	for (uint32_t i = 0; search->some_shared && i < search->node_count; i++) {
		if (is_of_this_rank(search, search->labels[i] ^ SHARED))
			search->queue[search->queued++] = i;
	}
	empty_queue(search, share);
	search->some_shared = false;
}

static void finish_rank(struct holder_search *search)
{
	spread_paths(search);
	search->first_path = path_count(search->tree);
}

// Returns the ranks of the edges to nodes that may still be unvisited, as a set of bits.
static unsigned visit_from_roots(struct holder_search *search, const struct edges *edges,
				 enum root_kind rank)
{
	const struct check *check = search->check;
	unsigned ranks = 0;
	for (size_t i = 0; i < edges->count; i++) {
		uint32_t node = edges->all[i].target;
		uint32_t label = node == NO_ID ? NOT_REACHABLE : search->labels[node];
		if (!(label & UNVISITED) && !is_of_this_rank(search, label))
			continue;
		uint32_t site = node < check->index.count ? owner_of(check, node)->site : NO_ID;
		uint32_t root = root_at(search->names, edges->places[i], site);
		enum root_kind its_rank = rank_of(root_kind_of(search->names, root));
		ranks |= 1U << its_rank;
		if (its_rank == rank && (!search->takes_only_own_variables ||
					 root_is_own_variable(search->names, root)))
			visit(search, root, NO_ID, edges->all[i]);
	}
	return ranks;
}

static unsigned visit_from_all_roots(struct holder_search *search, enum root_kind rank)
{
	const struct pointer_graph *graph = &search->check->graph;
	unsigned ranks = 0;
	for (size_t part = graph->first_root_part; part < graph->part_count; part++)
		ranks |= visit_from_roots(search, &graph->parts[part], rank);
	if (search->pieces)
		ranks |= visit_from_roots(search, &search->pieces->from_roots, rank);
	return ranks;
}

// Returns the ranks that are still worth a search. A guessed path may be shorter than the true one,
// so there what several roots lead to goes to one that the user knows by name.
static unsigned search_rank(struct holder_search *search, enum root_kind rank)
{
	if (rank == ROOT_GLOBAL && search->pieces && search->pieces->is_guessed) {
		search->takes_only_own_variables = true;
		visit_from_all_roots(search, rank);
		search->takes_only_own_variables = false;
		empty_queue(search, visit);
	}
	unsigned ranks = visit_from_all_roots(search, rank);
	finish_rank(search);
	return ranks;
}

// Returns the root that alone leads to a good part of what this rank has visited, or NO_ID.
static uint32_t dominant_root(const struct holder_search *search)
{
	enum { LEAST_SHARE = 16 };
	g_autofree uint32_t *owned = g_new0(uint32_t, root_count(search->names) + 1);
	uint32_t best = 0, visited = 0;
	for (uint32_t i = 0; i < search->node_count; i++) {
		visited += is_of_this_rank(search, search->labels[i] & ~SHARED);
		if (!is_of_this_rank(search, search->labels[i]))
			continue;
		uint32_t root = path_at(search->tree, search->labels[i])->root;
		best = ++owned[root] > owned[best] ? root : best;
	}
	return owned[best] > visited / LEAST_SHARE ? best : NO_ID;
}

static void forget_rank(struct holder_search *search)
{
	for (uint32_t i = 0; i < search->node_count; i++) {
		uint32_t path = search->labels[i] & ~SHARED;
		if (is_of_this_rank(search, path))
			search->labels[i] = UNVISITED | path_at(search->tree, path)->site;
	}
}

// With NO_ID for `only`, it takes them all.
static void visit_from_variables(struct holder_search *search, const GArray *variables,
				 uint32_t only)
{
	FOR_EACH_ELEMENT (const struct python_variable, variable, variables) {
		uint32_t node = node_holding(search->check, variable->object);
		if (node == NO_ID)
			continue;
		uint32_t root = named_root(search->names, ROOT_GLOBAL, variable->name);
		if (only == NO_ID || root == only)
			visit(search, root, NO_ID, (struct edge){ node, 0 });
	}
}

// Every function leads to its module's table, and so to all the variables. The tables are therefore
// closed while this rank is searched.
static void search_python_variables(struct holder_search *search)
{
	struct python_variables variables = find_python_variables(search->check->python);
	AUTO_MAP(closed);
	FOR_EACH_ELEMENT (const uint64_t, table, variables.tables) {
		uint32_t node = node_holding(search->check, *table);
		if (node == NO_ID || map_find(&closed, node))
			continue;
		*map_insert(&closed, node) = search->labels[node];
		search->labels[node] = NOT_REACHABLE;
	}
	search->follows_only_links = true;
	visit_from_variables(search, variables.all, NO_ID);
	spread_paths(search);
	// A stale pointer into the middle of a long chain is the shortest way to the rest of it.
	uint32_t dominant = dominant_root(search);
	if (dominant != NO_ID) {
		forget_rank(search);
		visit_from_variables(search, variables.all, dominant);
		empty_queue(search, visit);
		visit_from_variables(search, variables.all, NO_ID);
	}
	finish_rank(search);
	search->follows_only_links = false;
	for (struct map_cursor table = { 0 }; map_next(&closed, &table);)
		search->labels[table.key] = (uint32_t)table.value;
	python_variables_clear(&variables);
}

// The blocks that no root leads to are the runtime's.
static void search_leftovers(struct holder_search *search)
{
	uint32_t root = runtime_root(search->names);
	for (uint32_t i = 0; i < search->check->index.count; i++) {
		if (search->labels[i] & UNVISITED)
			visit(search, root, NO_ID, (struct edge){ i, 0 });
	}
	finish_rank(search);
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

static void count_mapped_piece(void *context, uint32_t node, uint64_t bytes)
{
	const struct holder_search *search = context;
	if (search->labels[node] != MAPPED_STEP)
		path_at(search->tree, search->labels[node] & ~SHARED)->mapped_bytes += bytes;
}

static void label_mapped_piece(void *labels, uint32_t node, G_GNUC_UNUSED uint64_t bytes)
{
	((uint32_t *)labels)[node] = MAPPED_STEP;
}

// An older piece counts for no bytes, so one without links need not be visited.
static uint32_t *label_nodes(const struct check *check, const struct piece_graph *pieces,
			     uint32_t node_count)
{
	uint32_t *labels = table_alloc(node_count, sizeof(*labels));
	for (uint32_t i = 0; i < check->index.count; i++) {
		const struct block_owner *owner = owner_of(check, i);
		uint32_t site = owner->provenance == ALLOCATED_HERE ? owner->site : NO_ID;
		labels[i] = reported_kind(check, i) == LEAK_REACHABLE ? UNVISITED | site
								      : NOT_REACHABLE;
	}
	for (uint32_t i = check->index.count; pieces && i < node_count; i++)
		labels[i] = pieces->firsts[i + 1] > pieces->firsts[i] ? NO_ID : NOT_REACHABLE;
	if (pieces)
		each_mapped_piece(check, label_mapped_piece, labels);
	return labels;
}

void find_holders(const struct check *check, const GArray *roots, struct verdict *verdict)
{
	struct piece_graph *pieces = piece_graph_read(check, roots);
	uint32_t node_count = pieces ? pieces->node_count : check->index.count;
	g_autofree uint32_t *labels = label_nodes(check, pieces, node_count);
	g_autofree uint32_t *longer_queue =
		pieces ? table_alloc(node_count, sizeof(uint32_t)) : NULL;
	struct holder_search search = { check,
					root_names_new(check),
					path_tree_new(),
					pieces,
					node_count,
					labels,
					.queue = longer_queue ?: check->queue };
	if (check->python && pieces)
		search_python_variables(&search);
	unsigned ranks = 1U << ROOT_GLOBAL;
	for (enum root_kind rank = ROOT_GLOBAL; rank < ROOT_KIND_COUNT; rank++) {
		if (ranks >> rank & 1)
			ranks = search_rank(&search, rank);
	}
	search_leftovers(&search);
	count_blocks(&search);
	if (pieces)
		each_mapped_piece(check, count_mapped_piece, &search);
	path_tree_export(search.tree, search.names, verdict);
	verdict->has_guessed_paths = pieces && pieces->is_guessed;
	path_tree_free(search.tree);
	root_names_free(search.names);
	piece_graph_free(pieces);
}
