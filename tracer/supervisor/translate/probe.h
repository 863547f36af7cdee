// The code that counts an instruction's accesses in the program's copy.
#pragma once

#include "tracer/supervisor/translate/shadow_walk.h"

// Returns whether the instruction accesses `operand`, and that may lie in the heap.
bool operand_can_reach_heap(const struct unit *unit, const struct insn *insn,
			    const struct memory_operand *operand);

// Emits, ahead of the instruction, a probe for each operand that can reach the heap. A probe leaves
// its cell in r11, so that the count can be taken back; `r11_is_needed` puts it in memory too.
void emit_probes(struct unit *unit, const struct node *node, bool r11_is_needed);

// Returns whether only the agent can count its accesses.
bool needs_count_after(const struct unit *unit, const struct insn *insn);
// Emits such an instruction, and the call of the agent.
void emit_counted_after(struct unit *unit, const struct node *node);

// The next four are the parts of a probe, from which groups are made too.

// Returns whether the instruction's memory operand `index` is to be counted.
bool is_counted(const struct unit *unit, const struct insn *insn, unsigned index);
// The result lasts until the next is added.
struct probe *add_probe(struct unit *unit, const struct insn *insn, unsigned index);
// Ends with the cell in r11, or with less than LOWEST_SHADOW_VALUE.
void emit_probe(struct unit *unit, struct probe *probe, const struct walked_operand *walked);
// Emits the end of a probe, which turns the shadow value in r11 into a cell and adds to it.
void emit_count(struct unit *unit, struct probe *probe);

// What an update's offset counts from.
enum counter_owner { OF_THREAD, OF_CELL, OF_FIELD };

struct counter_update {
	enum counter_owner owner;
	int32_t offset;
	int32_t amount;
};

// Lists what the probe of `accessor` adds to which counters, in order. Returns how many there are.
size_t probe_updates(const struct probe *probe, uint32_t accessor,
		     struct counter_update ret[MAX_UPDATES]);
