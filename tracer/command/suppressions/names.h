// How the frames of a stack are named in suppressions, for reading and for writing them.
#pragma once

#include <stdbool.h>

#include "tracer/command/heap/catalog.h"

// This is Valgrind's name for the frames that call main().
#define BELOW_MAIN "(below main)"

// Returns a function's name without scope, parameters or template arguments, for g_free(). Valgrind
// names inlined functions so.
char *name_unscoped(const char *function);
// Returns the same, and also without a version or glibc's prefixes: Valgrind may pick any alias of
// a function of the C library.
char *name_bare(const char *function);

// Returns the allocator that Valgrind's own version of this one calls, and shows as a frame before
// it or in its place. Returns NULL if there is none.
const char *name_inner_allocator(const struct allocator_info *allocator);

// Returns whether the code comes with the compiler or the system, so that its frames change with
// them.
bool name_is_runtime(const struct catalog *catalog, uint32_t module,
		     const struct location *location);
