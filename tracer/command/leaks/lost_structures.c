// Finds the strongly connected components of the lost blocks, and passes down through them, in
// topological order, the set of sites above each.
#include "tracer/command/leaks/lost_structures.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/table.h"

// A search for a member gives up after this many steps, and the set is then larger than it need be.
enum { SEARCH_STEPS = 64 };

// The number of a block whose component is known has this bit, above the component's own number.
#define PLACED (UINT32_C(1) << 31)

static bool is_lost(const struct check *check, uint32_t block)
{
	return check->marks[block].kind <= LEAK_INDIRECT;
}

static bool leads_to_lost(const struct check *check, struct edge edge)
{
	return edge.offset != EDGE_VOID && is_lost(check, edge.target);
}

struct visit {
	uint32_t block;
	uint32_t number; // That it was given.
	uint32_t next_edge;
};

// Tarjan's algorithm, without recursion.
struct components {
	const struct check *check;
	uint32_t *numbers; // By block: 0, the lowest number that it reaches, or its component's.
	uint32_t visited;
	GArray *path; // Of struct visit.
	// The queue holds the placed blocks at its front, each component after those that it leads
	// to, and the stack of unplaced blocks at its back.
	uint32_t placed;
	uint32_t stack_top;
};

static void enter(struct components *all, uint32_t block)
{
	all->numbers[block] = ++all->visited;
	all->check->queue[--all->stack_top] = block;
	g_array_append_vals(all->path, &(struct visit){ block, all->visited, 0 }, 1);
}

static void place_component(struct components *all, uint32_t head)
{
	uint32_t *queue = all->check->queue, number = PLACED | all->placed;
	for (uint32_t block = NO_ID; block != head;) {
		block = queue[all->stack_top++];
		all->numbers[block] = number;
		queue[all->placed++] = block;
	}
}

static void search_from(struct components *all, uint32_t first)
{
	for (enter(all, first); all->path->len;) {
		struct visit *visit = &g_array_index(all->path, struct visit, all->path->len - 1);
		struct edges edges = followed_edges(all->check, visit->block);
		uint32_t *lowest = &all->numbers[visit->block];
		for (; visit->next_edge < MIN(edges.count, UINT32_MAX); visit->next_edge++) {
			struct edge edge = edges.all[visit->next_edge];
			if (!leads_to_lost(all->check, edge))
				continue;
			if (!all->numbers[edge.target])
				break;
			*lowest = MIN(*lowest, all->numbers[edge.target]);
		}
		if (visit->next_edge < MIN(edges.count, UINT32_MAX)) {
			enter(all, edges.all[visit->next_edge].target);
			continue;
		}
		if (*lowest == visit->number)
			place_component(all, visit->block);
		g_array_set_size(all->path, all->path->len - 1);
	}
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
	uint32_t fields[] = { wanted.site, wanted.kind, wanted.parts[0], wanted.parts[1] };
	uint64_t *index = map_insert(&grouper->ancestry_indexes, key_of(fields, sizeof(fields)));
	if (!*index)
		*index = includes(grouper, wanted.parts[0], wanted.parts[1],
				  wanted.site == NO_ID ? NULL : &wanted)
				 ? wanted.parts[0]
				 : g_array_append_val(grouper->ancestries, wanted)->len;
	return (uint32_t)*index;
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

// Of a cycle, the block whose site came first is the one that is lost: that is the container, not
// one of its nodes. An inherited site is older than any other.
static uint32_t choose_leader(const struct check *check, const uint32_t *blocks, uint32_t count)
{
	uint64_t best = UINT64_MAX;
	for (uint32_t i = 0; i < count; i++) {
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
	struct block_marks *marks = grouper->check->marks;
	struct legacy shared = { 0 };
	for (uint32_t i = 0; i < count; i++) {
		struct legacy own = grouper->legacies[blocks[i]];
		shared.ancestry = unite(grouper, shared.ancestry, own.ancestry);
		shared.leader_plus_one = shared.leader_plus_one ?: own.leader_plus_one;
		marks[blocks[i]].kind = LEAK_INDIRECT;
	}
	bool is_cycle = count > 1 && !shared.leader_plus_one;
	if (!shared.leader_plus_one) {
		shared.leader_plus_one = choose_leader(grouper->check, blocks, count) + 1;
		marks[shared.leader_plus_one - 1].kind = LEAK_LOST;
	}
	for (uint32_t i = 0; count > 1 && i < count; i++)
		shared.ancestry = with_block(grouper, shared.ancestry, blocks[i]);
	for (uint32_t i = 0; i < count; i++) {
		count_block(grouper, blocks[i], shared, is_cycle);
		pass_on(grouper, blocks[i], shared);
	}
}

static void find_components(struct components *all)
{
	const struct check *check = all->check;
	for (uint32_t i = 0; i < check->index.count; i++) {
		if (reported_kind(check, i) != LEAK_LOST)
			continue;
		all->numbers =
			all->numbers ?: table_alloc(check->index.count, sizeof(*all->numbers));
		if (!all->numbers[i])
			search_from(all, i);
	}
}

void group_lost_blocks(const struct check *check, GArray *groups, GArray *ancestries)
{
	struct components all = { check, .path = g_array_new(FALSE, FALSE, sizeof(struct visit)),
				  .stack_top = check->index.count };
	find_components(&all);
	g_array_unref(all.path);
	if (!all.placed)
		return;
	g_autofree struct legacy *legacies = table_alloc(check->index.count, sizeof(*legacies));
	struct grouper grouper = { check, legacies, groups, .ancestries = ancestries };
	for (uint32_t end = all.placed, first; end; end = first) {
		first = all.numbers[check->queue[end - 1]] & ~PLACED;
		group_component(&grouper, check->queue + first, end - first);
	}
	map_clear(&grouper.group_indexes);
	map_clear(&grouper.ancestry_indexes);
	g_free(all.numbers);
}
