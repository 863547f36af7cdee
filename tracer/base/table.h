// Memory for tables that may be large and are read at random.
#pragma once

#include <stddef.h>

// Returns zeroed memory for g_free(), and never NULL. It asks for huge pages, or every read would
// also miss the TLB.
void *table_alloc(size_t count, size_t size);
// Gives the memory of the first `size` bytes back to the system; their contents become undefined.
void table_discard(void *table, size_t size);
