// Calls, returns and indirect jumps in the program's copy.
//
// A call is a real one, followed by the copy of its return site, so that the processor predicts the
// return. It carries the original return address in r11, for an entrance to put in place of ours.
// Indirect targets are looked up in the agent's table of jumps, and checked against their tags.
#pragma once

#include "tracer/supervisor/translate/unit.h"

enum { ENTRANCE_SIZE = 4 };

// A direct call, or any indirect transfer.
void emit_transfer(struct unit *unit, const struct node *node);
// The rest of an indirect call, which goes out of line.
void finish_indirect_call(struct unit *unit, const struct node *node);

// Where a call of `key` arrives; its code comes next.
void emit_entrance(struct output *out, uint64_t key);
// What comes before an entry that does not follow its call: its tag, then an entrance.
void emit_entry_head(struct output *out, uint64_t key);
// A direct jump that is never linked.
void emit_far_edge(struct output *out, uint64_t key);
