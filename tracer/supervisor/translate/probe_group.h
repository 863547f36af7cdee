// Counts nearby accesses through the same registers with one walk of the shadow.
//
// A group is a head and its members, which are instructions of one basic block. All are counted
// before the first runs. If they share a cell, the head adds their sum to it, and one to its own
// counter, which stands for each member's. Otherwise an ordinary probe counts each member. The
// cells are saved, so that the supervisor can take back the members that have yet to run.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// A group lies within this many instructions.
enum { GROUP_WINDOW = 64 };

// A head saves this in place of a cell once its members have been counted one by one.
#define COUNTED_APART UINT32_MAX

// Returns where a head or a member saves its cell, from the GS base. No cell's counters lie so low.
static inline int32_t saved_cell_offset(const struct probe *probe)
{
	return (int32_t)sizeof(uint32_t) * probe->cell_place;
}

// Emits a group that begins at `node`, if it can. The flags must be free.
bool emit_group(struct unit *unit, const struct node *node);
// Call just after the copy of a member's instruction.
void end_member(struct unit *unit, const struct node *node);
