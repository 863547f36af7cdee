// Which blocks point to which. It is read in order of address, so each page of the process is read
// once however the pointers run. The process stands still meanwhile, so several threads share the
// work, a part at a time.
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/target.h"

// A pointer to the target's start that may only be the end of the block before; see end_pointers.h.
#define EDGE_MAY_BE_END (UINT32_MAX - 1)
#define EDGE_VOID UINT32_MAX // It has turned out to be no pointer to the target.

struct edge {
	uint32_t target;
	uint32_t offset; // Into the target, where it saturates below the two values above.
};

struct edges {
	struct edge *all;
	size_t count;
	uint64_t *places; // For the roots, the address of each pointer, or the place of a register.
};

// The snapshot's root words are given places that no memory has.
#define FIRST_REGISTER_PLACE (UINT64_C(1) << 63)

static inline struct range register_places(const struct thread_snapshot *thread)
{
	uint64_t start = FIRST_REGISTER_PLACE + thread->first_root_word * sizeof(uint64_t);
	return (struct range){ start, start + thread->root_word_count * sizeof(uint64_t) };
}

struct pointer_graph {
	struct edges *parts; // Those from the blocks, in order, and then those from the roots.
	size_t part_count;
	size_t first_root_part;
	unsigned part_shift; // From a block to its part.
	size_t *edge_ends; // For each block, within its part.
	uint8_t *heuristics; // For each block, from interior_heuristics().
};

// `roots` is a set of ranges.
struct pointer_graph pointer_graph_read(const struct target *target,
					const struct block_index *index, const GArray *roots);
void pointer_graph_clear(struct pointer_graph *graph);

static inline struct edges edges_from(const struct pointer_graph *graph, uint32_t block)
{
	size_t part = block >> graph->part_shift;
	size_t first = block > part << graph->part_shift ? graph->edge_ends[block - 1] : 0;
	return (struct edges){ graph->parts[part].all + first, graph->edge_ends[block] - first,
			       NULL };
}
