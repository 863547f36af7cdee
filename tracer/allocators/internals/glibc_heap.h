// Walks the chunks of glibc's malloc: in the break heap, in the other arenas' heaps, and those that
// are mapped by themselves. Where a header makes no sense, the rest of that heap is left out.
#pragma once

#include "tracer/base/range.h"
#include "tracer/inspect/scanner.h"

// `block` is the usable part of a chunk. A chunk in a thread's cache or a fast bin counts as in
// use.
typedef void chunk_visit(void *context, struct range block, bool in_use);

// Visits the chunks in order of address.
void glibc_each_chunk(const struct snapshot *snapshot, struct scanner *scanner, chunk_visit *visit,
		      void *context);
