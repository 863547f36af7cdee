// Picks a block by a walk, and takes those that both lead to it and are led to from it.
#include "tracer/command/leaks/tangle.h"

#include "tracer/base/table.h"

// Blocks whose indexes lie closer than NEARBY are cheap to search in any order.
enum { WALK_LENGTH = 64, WALKS = 8, NEARBY = 4096, MAX_SWEEPS = 24, LEAST_GROWTH = 64 };

static void set_bit(uint64_t *bits, uint32_t index)
{
	bits[index / 64] |= UINT64_C(1) << index % 64;
}

// Returns NO_ID if the walk comes to an end, or seldom leaps.
static uint32_t walk_from(const struct check *check, uint32_t block, GRand *random)
{
	unsigned leaps = 0;
	for (unsigned step = 0; step < WALK_LENGTH; step++) {
		struct edges edges = followed_edges(check, block);
		const struct edge *edge =
			edges.count ? &edges.all[g_rand_int(random) % edges.count] : NULL;
		if (!edge || !leads_to_lost(check, *edge))
			continue;
		leaps += edge->target - block + NEARBY > 2 * NEARBY;
		block = edge->target;
	}
	return leaps > WALK_LENGTH / 4 ? block : NO_ID;
}

// Adds the lost blocks that point to one in `leading`, and returns how many those are.
static uint32_t sweep(const struct check *check, uint64_t *leading)
{
	uint32_t added = 0;
	for (uint32_t block = 0; block < check->index.count; block++) {
		if (bit_is_set(leading, block) || !is_lost(check, block))
			continue;
		struct edges edges = followed_edges(check, block);
		uint64_t leads = 0;
		for (size_t i = 0; i < edges.count; i++)
			leads |= edges.all[i].offset != EDGE_VOID &&
				 bit_is_set(leading, edges.all[i].target);
		leading[block / 64] |= leads << block % 64;
		added += leads;
	}
	return added;
}

static uint64_t *spread_within(const struct check *check, uint32_t pivot, const uint64_t *allowed)
{
	uint64_t *reached = table_alloc(check->index.count / 64 + 1, sizeof(*reached));
	uint32_t *queue = check->queue, queued = 0;
	set_bit(reached, queue[queued++] = pivot);
	for (uint32_t next = 0; next < queued; next++) {
		prefetch_edges(check, queue + next, queued - next, reached, 0);
		struct edges edges = followed_edges(check, queue[next]);
		for (const struct edge *edge = edges.all; edge < edges.all + edges.count; edge++) {
			if (edge->offset != EDGE_VOID && bit_is_set(allowed, edge->target) &&
			    !bit_is_set(reached, edge->target))
				set_bit(reached, queue[queued++] = edge->target);
		}
	}
	return reached;
}

uint64_t *find_tangle(const struct check *check, uint32_t start)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(0);
	uint32_t pivot = NO_ID;
	for (unsigned walk = 0; walk < WALKS && pivot == NO_ID; walk++)
		pivot = walk_from(check, start, random);
	if (pivot == NO_ID)
		return NULL;
	g_autofree uint64_t *leading = table_alloc(check->index.count / 64 + 1, sizeof(*leading));
	set_bit(leading, pivot);
	// In a tangle the set grows manifold at each sweep. In a list or a tree it soon stops.
	for (uint32_t sweeps = 0, count = 1; sweeps < MAX_SWEEPS; sweeps++) {
		uint32_t added = sweep(check, leading);
		if (added <= count / LEAST_GROWTH)
			break;
		count += added;
	}
	return spread_within(check, pivot, leading);
}
