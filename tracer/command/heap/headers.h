// Pairs up calls that name one block by different addresses.
//
// A program's own operator new may put a header before each block that it gets from malloc. If the
// compiler inlines only one of new and delete, we see the block's start on one side, and the
// header's on the other.
#pragma once

#include "tracer/command/heap/heap.h"

// `call` has freed `outer`, which was allocated inside another call: so end the blocks inside it.
void headers_end_inner_blocks(struct heap *heap, struct block_record outer);

// Returns the live block whose header lies before the pointer that `call` frees, or 0.
uint64_t headers_find_block(const struct heap *heap, const struct call *call);
