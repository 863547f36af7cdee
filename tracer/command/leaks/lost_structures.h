// How the lost blocks hang together: which lost block each indirect one hangs from, which form
// cycles, and which sites lie above each, so that a suppression can cover just what hangs from its
// blocks, even one that is given when a trace is read.
#pragma once

#include "tracer/command/leaks/marking.h"

// Marks the indirectly lost blocks. Appends the lost and indirect struct leak_group to `groups`,
// and the struct ancestry that they name to `ancestries`.
void group_lost_blocks(const struct check *check, GArray *groups, GArray *ancestries);
