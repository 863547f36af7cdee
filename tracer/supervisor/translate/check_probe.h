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

// Emits, ahead of the instruction, a probe for each operand that can reach the heap. A routine's
// entry gets one for its arguments. Returns whether it has emitted the instruction too.
// *exits is NULL at first, and collects the probes of a unit.
bool emit_checks(struct unit *unit, const struct node *node, GArray **exits);
// Call once all nodes are emitted. Emits the ways from their probes to the agent.
void emit_check_exits(struct unit *unit, const GArray *exits);
