// Finds the memory that holds data in pieces that we did not see allocated. It stays among the
// roots: the bounds of its pieces may be guesses, and we cannot tell that one of them is lost.
#pragma once

#include "tracer/command/leaks/marking.h"

// Returns NULL if there is too little to matter. `stacks` is a set of ranges. *roots loses what
// glibc's headers show to be free.
struct word_map *find_untraced_memory(const struct check *check, const GArray *stacks,
				      GArray **roots);
