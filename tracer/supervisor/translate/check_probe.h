// The code that tests an instruction's accesses against the poison, for --check-accesses.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// What must be known of a module to check its code. All places are offsets in it.
struct code_checks {
	struct map routines; // From each entry of a string routine to its index, plus one.
	GArray *unprobed; // The ranges of those routines, and of an allocator's own library.
	bool skips_loads; // It has string routines that no symbol names.
	bool is_libc;
};

// This holds the checks of one unit. Zeroed, it has none.
struct unit_checks {
	GArray *exits;
	const struct node *next; // The one that continues the basic block, or NULL.
	uint32_t covered; // From `next` on, a bit for each node that an earlier probe serves.
	uint16_t off_heap; // These registers point into the stack or into a module.
};

// Emits, ahead of the instruction, a probe for the operands that can reach the heap. A routine's
// entry gets one for its arguments. Returns whether it has emitted the instruction too.
bool emit_checks(struct unit *unit, const struct node *node, struct unit_checks *checks);
// Call once all nodes are emitted. Emits the ways from their probes to the agent.
void finish_checks(struct unit *unit, struct unit_checks *checks);
