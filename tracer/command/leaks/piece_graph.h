// The pointers into, within and out of the untraced memory, by which a path from a root can lead
// through it. That memory is divided into pieces: by the headers of glibc's or Python's
// allocator, and elsewhere from one address that something points at to the next.
//
// The nodes are the blocks of the index, and then the pieces in order of address. A node and a link
// take four bytes each, since a service may have tens of millions.
#pragma once

#include "tracer/command/leaks/marking.h"

struct piece_graph {
	uint32_t node_count;
	uint32_t *firsts; // For each node its first link, and then the number of links.
	uint32_t *links; // Each is a node, or NO_ID. Only in Python do a block's links lead to
			 // blocks too.
	struct edges from_roots; // To pieces, from the roots that are no untraced memory.
	bool is_guessed; // A path may lead through older memory that has no headers.
};

// The blocks must have been marked. Returns NULL if no path can need the pieces.
struct piece_graph *piece_graph_read(const struct check *check, const GArray *roots);
void piece_graph_free(struct piece_graph *graph);

// Returns the node that holds `address`, or NO_ID. The graph must have been read.
uint32_t node_holding(const struct check *check, uint64_t address);

// Visits the pieces of the program's own mappings, with their resident bytes, each in several
// parts.
typedef void piece_visit(void *context, uint32_t node, uint64_t bytes);
void each_mapped_piece(const struct check *check, piece_visit *visit, void *context);
