// Which parts of thread stacks are dead, so that a pointer left there does not hide a leak.
#pragma once

#include <glib.h>

#include "tracer/command/leaks/scanner.h"

// Adds them to the set of ranges `dead`. Where a stack's bounds are in doubt, it all stays live.
void add_dead_stacks(const struct snapshot *snapshot, struct scanner *scanner, GArray *dead);
