// Lists the free chunks of glibc's malloc, for heaps whose blocks we did not see allocated.
#pragma once

#include "tracer/inspect/scanner.h"

typedef void chunk_visitor(struct range chunk, void *context);

// `main_arena` is as add_main_arena() finds it. The process may be running, so any list may be
// torn; the walk then leaves out the rest of that list. Chunks in the threads' small caches are
// left out.
void each_free_chunk(struct scanner *scanner, struct range main_arena, chunk_visitor *visit,
		     void *context);
