// Finds who holds each reachable block: the root, and the shortest path from it.
#pragma once

#include "tracer/command/leaks/marking.h"

// Sets the verdict's roots and holdings. `roots` is a set of ranges.
void find_holders(const struct check *check, const GArray *roots, struct verdict *verdict);
