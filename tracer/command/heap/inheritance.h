// The blocks that a process has from before a fork, for its leak check.
//
// A child gets no copy of its parent's table. The parent notes instead what each address held
// before its first change after the fork, so a fork costs nothing, and a child that soon calls exec
// costs little. A parent's table outlives the parent for as long as a child needs it.
#pragma once

#include <glib.h>

#include "tracer/command/heap/blocks.h"

struct heap;
struct fork_point;

// Zeroed is a process with neither parent nor children.
struct inheritance {
	struct heap *parent;
	struct fork_point *origin; // One of the parent's.
	bool is_complete; // The parent's table had all of its blocks.
	GList *forks; // Of struct fork_point, for the children that need one, the newest first.
	uint64_t fork_count;
	// This maps each address that the process has freed without having allocated it, to
	// `fork_count` at that time. After an attach, these are the older blocks that have gone.
	struct map freed;
};

void inheritance_begin(struct heap *child, struct heap *parent);
// The process has ended. This clears its table of blocks, now or when its last child has ended.
void inheritance_end(struct heap *heap);
// This is for a model that is being freed, so it touches no other heap.
void inheritance_clear(struct inheritance *inheritance);

// The process frees a block that it has not allocated.
void inheritance_note_free(struct heap *heap, uint64_t address);

// Returns whether the inherited blocks are known for certain. They are not if the parent had other
// threads, whose calls cannot be ordered against the fork, and whose registers the child does not
// get.
bool inheritance_is_exact(const struct heap *heap);
// A child of a parent with one thread takes over the record of the allocator's memory. Returns
// whether that holds blocks that inheritance_each_block() does not visit.
bool inheritance_has_unlisted_blocks(const struct heap *heap);

// `block.owner` is one of `ancestor`'s.
typedef void inherited_visit(void *context, const struct heap *ancestor, struct block_record block);
// Visits the inherited blocks that have been freed since, or else those that have not.
void inheritance_each_block(const struct heap *heap, bool freed, inherited_visit *visit,
			    void *context);
