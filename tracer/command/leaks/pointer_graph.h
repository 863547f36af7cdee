// Which blocks point to which. It is read in order of address, so each page of the process is read
// once however the pointers run. The process stands still meanwhile, so several threads share the
// work, a part at a time.
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/scanner.h"

struct edge {
	uint32_t target;
	uint32_t offset; // Into the target; saturates.
};

struct edges {
	struct edge *all;
	size_t count;
};

struct pointer_graph {
	struct edges *parts; // Those from the blocks, in order, and then those from the roots.
	size_t part_count;
	size_t first_root_part;
	unsigned part_shift; // From a block to its part.
	size_t *edge_ends; // For each block, within its part.
	uint8_t *shapes; // For each block, from interior_shapes().
};

// `roots` is a set of ranges.
struct pointer_graph pointer_graph_read(const struct block_index *index, const GArray *roots,
					const struct snapshot *snapshot, struct scanner *scanner);
void pointer_graph_clear(struct pointer_graph *graph);

static inline struct edges edges_from(const struct pointer_graph *graph, uint32_t block)
{
	size_t part = block >> graph->part_shift;
	size_t first = block > part << graph->part_shift ? graph->edge_ends[block - 1] : 0;
	return (struct edges){ graph->parts[part].all + first, graph->edge_ends[block] - first };
}
