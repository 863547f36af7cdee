// Finds the strongly connected components of the lost blocks, and passes down through them, in
// topological order, the set of sites above each.
#include "tracer/command/leaks/lost_structures.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/table.h"
#include "tracer/command/leaks/tangle.h"

// A search for a member gives up after this many steps, and the set is then larger than it need be.
enum { SEARCH_STEPS = 64 };

// The number of a block whose component is known, or that is not lost.
#define PLACED UINT32_MAX

struct visit {
	uint32_t block;
	uint32_t next_edge : 31;
	uint32_t reaches_back : 1; // To an earlier block that is not placed yet.
};

// Tarjan's algorithm, without recursion.
struct components {
	const struct check *check;
	uint32_t *numbers; // By block: 0, the lowest number that it reaches, or PLACED.
	uint32_t visited;
	struct visit *path;
	uint32_t depth;
	// The queue holds the placed blocks at its front, each component after those that it leads
	// to, and the stack of unplaced blocks at its back.
	uint32_t placed;
	uint32_t stack_top;
};

// The search goes wherever the pointers lead, so it asks early for what its next step may need.
static void enter(struct components *all, uint32_t block)
{
	enum { TARGETS = 4 };
	const struct check *check = all->check;
	all->numbers[block] = ++all->visited;
	check->queue[--all->stack_top] = block;
	all->path[all->depth++] = (struct visit){ .block = block };
	struct edges edges = edges_from(&check->graph, block);
	for (size_t i = 0; i < MIN(edges.count, TARGETS); i++) {
		__builtin_prefetch(&all->numbers[edges.all[i].target]);
		__builtin_prefetch(&check->marks[edges.all[i].target]);
		__builtin_prefetch(&check->graph.edge_ends[edges.all[i].target]);
	}
}

// The way back is known, so there the search can look further ahead.
static void leave(struct components *all)
{
	enum { DISTANCE = 4 };
	const struct pointer_graph *graph = &all->check->graph;
	if (--all->depth < 3 * DISTANCE)
		return;
	const struct visit *last = &all->path[all->depth];
	uint32_t farthest = last[-3 * DISTANCE].block;
	__builtin_prefetch(&graph->edge_ends[farthest]);
	__builtin_prefetch(&all->numbers[farthest]);
	__builtin_prefetch(&all->check->marks[farthest]);
	__builtin_prefetch(edges_from(graph, last[-2 * DISTANCE].block).all);
	struct edges edges = edges_from(graph, last[-DISTANCE].block);
	if (last[-DISTANCE].next_edge + 1U < edges.count)
		__builtin_prefetch(&all->numbers[edges.all[last[-DISTANCE].next_edge + 1].target]);
}

static void place_component(struct components *all, uint32_t head)
{
	uint32_t *queue = all->check->queue;
	all->check->marks[queue[all->stack_top]].opens_component = true;
	for (uint32_t block = NO_ID; block != head;) {
		block = queue[all->stack_top++];
		all->numbers[block] = PLACED;
		queue[all->placed++] = block;
	}
}

static void search_from(struct components *all, uint32_t first)
{
	for (enter(all, first); all->depth;) {
		struct visit *visit = &all->path[all->depth - 1];
		struct edges edges = followed_edges(all->check, visit->block);
		uint32_t *lowest = &all->numbers[visit->block];
		uint32_t next = visit->next_edge, end = MIN(edges.count, INT32_MAX);
		for (; next < end; next++) {
			struct edge edge = edges.all[next];
			uint32_t number =
				edge.offset == EDGE_VOID ? PLACED : all->numbers[edge.target];
			if (!number)
				break;
			visit->reaches_back |= number < *lowest;
			*lowest = MIN(*lowest, number);
		}
		visit->next_edge = next;
		if (next < end) {
			enter(all, edges.all[next].target);
			continue;
		}
		if (!visit->reaches_back)
			place_component(all, visit->block);
		leave(all);
	}
}

// The tangle is searched first and as if it were one block, so it heads its component.
static void search_from_tangle(struct components *all, const uint64_t *tangle)
{
	const struct check *check = all->check;
	uint32_t count = check->index.count;
	all->visited++;
	for (uint32_t block = 0; block < count; block++) {
		if (bit_is_set(tangle, block)) {
			all->numbers[block] = all->visited;
			check->queue[--all->stack_top] = block;
		}
	}
	for (uint32_t block = 0; block < count; block++) {
		struct edges edges = followed_edges(check, block);
		for (size_t i = 0; bit_is_set(tangle, block) && i < edges.count; i++) {
			uint32_t target = edges.all[i].target;
			if (edges.all[i].offset != EDGE_VOID && !bit_is_set(tangle, target) &&
			    !all->numbers[target])
				search_from(all, target);
		}
	}
	place_component(all, check->queue[count - 1]);
}

// What a block has from those that point to it.
struct legacy {
	uint32_t ancestry;
	uint32_t leader_plus_one; // The lost block above it.
};

struct grouper {
	const struct check *check;
	struct legacy *legacies; // By block.
	GArray *groups;
	GArray *ancestries;
	// From the hash of an element's identity to its index plus one.
	struct map group_indexes;
	struct map ancestry_indexes;
	// Most blocks are like the one before, so the last set that was asked for is kept.
	struct ancestry last_wanted;
	uint32_t last_ancestry;
};

static uint64_t key_of(const uint32_t *fields, size_t size)
{
	return XXH3_64bits(fields, size) >> 1;
}

static bool same_member(const struct ancestry *a, const struct ancestry *b)
{
	return a->site == b->site && a->kind == b->kind;
}

// Returns whether the set is known to have all of `part`, a set, or else `member`.
static bool includes(const struct grouper *grouper, uint32_t set, uint32_t part,
		     const struct ancestry *member)
{
	uint32_t pending[2 * SEARCH_STEPS + 1] = { set };
	for (size_t next = 0, count = 1; next < MIN(count, SEARCH_STEPS); next++) {
		if (!pending[next])
			continue;
		const struct ancestry *each =
			&g_array_index(grouper->ancestries, struct ancestry, pending[next] - 1);
		if (member ? same_member(each, member) : pending[next] == part)
			return true;
		pending[count++] = each->parts[0];
		if (each->parts[1])
			pending[count++] = each->parts[1];
	}
	return false;
}

// Returns the set that `wanted` describes, which is one of its parts if it adds nothing to that.
static uint32_t intern_ancestry(struct grouper *grouper, struct ancestry wanted)
{
	const struct ancestry *last = &grouper->last_wanted;
	if (grouper->last_ancestry && same_member(last, &wanted) &&
	    last->parts[0] == wanted.parts[0] && last->parts[1] == wanted.parts[1])
		return grouper->last_ancestry;
	uint32_t fields[] = { wanted.site, wanted.kind, wanted.parts[0], wanted.parts[1] };
	uint64_t *index = map_insert(&grouper->ancestry_indexes, key_of(fields, sizeof(fields)));
	if (!*index)
		*index = includes(grouper, wanted.parts[0], wanted.parts[1],
				  wanted.site == NO_ID ? NULL : &wanted)
				 ? wanted.parts[0]
				 : g_array_append_val(grouper->ancestries, wanted)->len;
	grouper->last_wanted = wanted;
	return grouper->last_ancestry = (uint32_t)*index;
}

// A set can include only earlier ones.
static uint32_t unite(struct grouper *grouper, uint32_t a, uint32_t b)
{
	if (!a || !b || a == b)
		return MAX(a, b);
	return intern_ancestry(grouper,
			       (struct ancestry){ NO_ID, LEAK_LOST, { MAX(a, b), MIN(a, b) } });
}

static uint32_t with_block(struct grouper *grouper, uint32_t set, uint32_t block)
{
	const struct check *check = grouper->check;
	return intern_ancestry(grouper, (struct ancestry){ owner_of(check, block)->site,
							   check->marks[block].kind,
							   { set, 0 } });
}

static void count_block(struct grouper *grouper, uint32_t block, struct legacy legacy,
			bool in_cycle)
{
	const struct check *check = grouper->check;
	if (check->marks[block].internal)
		return;
	const struct block_owner *owner = owner_of(check, block);
	struct leak_group group = { owner->site,
				    owner->thread,
				    check->marks[block].kind,
				    .ancestry = legacy.ancestry,
				    .leader = owner_of(check, legacy.leader_plus_one - 1)->site,
				    .in_cycle = in_cycle };
	uint32_t fields[] = { group.site,     group.thread, group.kind,
			      group.ancestry, group.leader, in_cycle };
	uint64_t *index = map_insert(&grouper->group_indexes, key_of(fields, sizeof(fields)));
	if (!*index)
		*index = g_array_append_val(grouper->groups, group)->len;
	struct leak_group *sum = &g_array_index(grouper->groups, struct leak_group, *index - 1);
	sum->blocks++;
	sum->bytes += check->index.blocks[block].size;
}

// `legacy` lacks the block itself.
static void pass_on(struct grouper *grouper, uint32_t block, struct legacy legacy)
{
	struct edges edges = followed_edges(grouper->check, block);
	uint32_t ancestry = 0;
	for (size_t i = 0; i < edges.count; i++) {
		if (!leads_to_lost(grouper->check, edges.all[i]))
			continue;
		struct legacy *heir = &grouper->legacies[edges.all[i].target];
		ancestry = ancestry ?: with_block(grouper, legacy.ancestry, block);
		heir->ancestry = unite(grouper, heir->ancestry, ancestry);
		heir->leader_plus_one = heir->leader_plus_one ?: legacy.leader_plus_one;
	}
}

// For a loop over `blocks`, of which `left` remain.
__attribute__((always_inline)) static inline void
prefetch_block(const struct check *check, const uint32_t *blocks, uint32_t left)
{
	enum { DISTANCE = 16 };
	if (left > DISTANCE) {
		__builtin_prefetch(&check->index.blocks[blocks[DISTANCE]]);
		__builtin_prefetch(&check->marks[blocks[DISTANCE]]);
	}
}

// Of a cycle, the block whose site came first is the one that is lost: that is the container, not
// one of its nodes. An inherited site is older than any other.
static uint32_t choose_leader(const struct check *check, const uint32_t *blocks, uint32_t count)
{
	uint64_t best = UINT64_MAX;
	for (uint32_t i = 0; i < count; i++) {
		prefetch_block(check, blocks + i, count - i);
		uint64_t age = owner_of(check, blocks[i])->site ^ FIRST_INHERITED_SITE;
		if (!check->marks[blocks[i]].internal)
			best = MIN(best, age << 32 | blocks[i]);
	}
	return (uint32_t)best;
}

// Every block of a cycle lies above every other. A cycle that hangs from a lost block is not what
// keeps itself from being freed, so it is not called one.
static void group_component(struct grouper *grouper, const uint32_t *blocks, uint32_t count)
{
	const struct check *check = grouper->check;
	struct block_marks *marks = check->marks;
	struct legacy shared = { 0 };
	for (uint32_t i = 0; i < count; i++) {
		struct legacy own = grouper->legacies[blocks[i]];
		shared.ancestry = unite(grouper, shared.ancestry, own.ancestry);
		shared.leader_plus_one = shared.leader_plus_one ?: own.leader_plus_one;
		marks[blocks[i]].kind = LEAK_INDIRECT;
	}
	bool is_cycle = count > 1 && !shared.leader_plus_one;
	if (!shared.leader_plus_one) {
		shared.leader_plus_one = choose_leader(check, blocks, count) + 1;
		marks[shared.leader_plus_one - 1].kind = LEAK_LOST;
	}
	for (uint32_t i = 0; count > 1 && i < count; i++) {
		prefetch_block(check, blocks + i, count - i);
		shared.ancestry = with_block(grouper, shared.ancestry, blocks[i]);
	}
	for (uint32_t i = 0; i < count; i++) {
		prefetch_block(check, blocks + i, count - i);
		prefetch_edges(check, blocks + i, count - i, grouper->legacies,
			       sizeof(*grouper->legacies));
		prefetch_edges(check, blocks + i, count - i, marks, sizeof(*marks));
		count_block(grouper, blocks[i], shared, is_cycle);
		pass_on(grouper, blocks[i], shared);
	}
}

// Returns how many blocks it has put in the queue.
static uint32_t find_components(const struct check *check)
{
	uint32_t first = 0, count = check->index.count;
	while (first < count && reported_kind(check, first) != LEAK_LOST)
		first++;
	if (first == count)
		return 0;
	g_autofree uint32_t *numbers = table_alloc(count, sizeof(*numbers));
	g_autofree struct visit *path = table_alloc(count, sizeof(*path));
	struct components all = { check, numbers, .path = path, .stack_top = count };
	for (uint32_t i = 0; i < count; i++)
		numbers[i] = is_lost(check, i) ? 0 : PLACED;
	g_autofree uint64_t *tangle = find_tangle(check, first);
	if (tangle)
		search_from_tangle(&all, tangle);
	for (uint32_t i = first; i < count; i++) {
		if (!numbers[i] && reported_kind(check, i) == LEAK_LOST)
			search_from(&all, i);
	}
	return all.placed;
}

void group_lost_blocks(const struct check *check, GArray *groups, GArray *ancestries)
{
	enum { DISTANCE = 16 };
	uint32_t placed = find_components(check);
	if (!placed)
		return;
	g_autofree struct legacy *legacies = table_alloc(check->index.count, sizeof(*legacies));
	struct grouper grouper = { check, legacies, groups, .ancestries = ancestries };
	for (uint32_t end = placed, first = placed; first--;) {
		uint32_t ahead = check->queue[first - MIN(first, DISTANCE)];
		__builtin_prefetch(&check->marks[ahead]);
		__builtin_prefetch(&check->index.blocks[ahead]);
		__builtin_prefetch(&check->graph.edge_ends[ahead]);
		__builtin_prefetch(&legacies[ahead]);
		if (!check->marks[check->queue[first]].opens_component)
			continue;
		group_component(&grouper, check->queue + first, end - first);
		end = first;
	}
	map_clear(&grouper.group_indexes);
	map_clear(&grouper.ancestry_indexes);
}
