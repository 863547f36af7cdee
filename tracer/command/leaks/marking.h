// Marks the blocks as memcheck does: first the reachable ones, and then the possible ones. The rest
// are lost, and lost_structures.h says which of those are so indirectly.
#pragma once

#include "tracer/command/leaks/interior.h"
#include "tracer/command/leaks/owners.h"
#include "tracer/command/leaks/pointer_graph.h"
#include "tracer/command/leaks/python.h"

struct block_marks {
	uint8_t kind : 2; // An enum leak_kind. Starts as LEAK_LOST, and only rises.
	// Kept by the runtime or the allocator: it is never called lost, and a pointer into its
	// middle holds it.
	bool internal : 1;
	bool opaque : 1; // Its pointers are not followed.
	bool nested : 1;
	bool opens_component : 1; // Of the lost blocks; see lost_structures.c.
};

// What the stages of a leak check share.
struct check {
	struct target target;
	struct owners owners;
	struct block_index index;
	struct pointer_graph graph;
	struct python *python; // Or NULL.
	struct word_map *untraced; // Or NULL.
	struct block_marks *marks; // One for each block of the index.
	uint32_t *queue; // Room for every block, for any stage to use.
	// For each owner, the offset at which the program holds all of its blocks, or 0.
	uint32_t *held_offsets;
};

// Fills `marks` and `held_offsets`, and makes void the edges that hold nothing.
void mark_blocks(struct check *check);

// Returns whether a pointer into the middle of a block is as good as one to its start.
bool holds_from_inside(const struct check *check, struct edge edge);

// Returns whether the edge keeps its target reachable.
static inline bool edge_holds(const struct check *check, struct edge edge)
{
	return edge.offset == 0 || holds_from_inside(check, edge);
}

static inline struct edges followed_edges(const struct check *check, uint32_t block)
{
	return check->marks[block].opaque ? (struct edges){ 0 } : edges_from(&check->graph, block);
}

static inline enum leak_kind reported_kind(const struct check *check, uint32_t block)
{
	return check->marks[block].internal ? LEAK_REACHABLE : check->marks[block].kind;
}

static inline bool is_lost(const struct check *check, uint32_t block)
{
	return check->marks[block].kind <= LEAK_INDIRECT;
}

static inline bool leads_to_lost(const struct check *check, struct edge edge)
{
	return edge.offset != EDGE_VOID && is_lost(check, edge.target);
}

static inline const struct block_owner *owner_of(const struct check *check, uint32_t block)
{
	return owner_at(&check->owners, check->index.blocks[block].owner);
}

// It serves a loop that takes blocks from the front of a queue in which `left` remain, and looks up
// each block and its targets in `table`. It takes three steps to get from a block to those entries.
__attribute__((always_inline)) static inline void prefetch_edges(const struct check *check,
								 const uint32_t *queue, size_t left,
								 const void *table,
								 size_t entry_size)
{
	enum { DISTANCE = 6, TARGETS = 4 };
	if (left <= 3 * DISTANCE)
		return;
	uint32_t farthest = queue[3 * DISTANCE];
	__builtin_prefetch(&check->graph.edge_ends[farthest]);
	__builtin_prefetch(&check->marks[farthest]);
	__builtin_prefetch((const char *)table + farthest * entry_size);
	__builtin_prefetch(edges_from(&check->graph, queue[2 * DISTANCE]).all);
	struct edges edges = edges_from(&check->graph, queue[DISTANCE]);
	for (size_t i = 0; i < MIN(edges.count, TARGETS); i++)
		__builtin_prefetch((const char *)table + edges.all[i].target * entry_size);
}
