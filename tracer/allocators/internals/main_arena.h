// Finds glibc's main arena, which lies among the data of libc or of a static program.
//
// It points at chunk headers, which lie in the last bytes of the block before, so it is no root.
#pragma once

#include <glib.h>

#include "tracer/inspect/scanner.h"

// If it is within `data`, adds it to the set of ranges `found`.
void add_main_arena(struct scanner *scanner, struct range data, GArray *found);
