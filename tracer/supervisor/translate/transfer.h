// Calls, returns and indirect jumps in the program's copy.
//
// A call is a real one, followed by the copy of its return site, so that the processor predicts the
// return. It carries the original return address in r11, for a call prologue to put in place of
// ours. Indirect targets are looked up in the agent's table of jumps, and checked against their
// tags.
#pragma once

#include "tracer/supervisor/translate/unit.h"

enum { CALL_PROLOGUE_SIZE = 4 };

// A direct call, or any indirect transfer.
void emit_transfer(struct unit *unit, const struct node *node);
// The rest of an indirect call, which goes out of line.
void finish_indirect_call(struct unit *unit, const struct node *node);

// Where a call of `tagged_pc` arrives; its code comes next.
void emit_call_prologue(struct output *out, uint64_t tagged_pc);
// What comes before an entry that does not follow its call: its tag, then a call prologue.
void emit_entry_head(struct output *out, uint64_t tagged_pc);
// A direct jump that is never linked.
void emit_far_edge(struct output *out, uint64_t tagged_pc);
