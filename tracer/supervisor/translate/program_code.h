// The copy of the program's own code, in which accesses are counted.
//
// r10 and r11 are ours throughout: the program's values lie in its struct agent_thread, and are
// loaded just for the instructions that name them. The stack is never touched, and only original
// return addresses are pushed.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// Any node but a direct jump.
void program_node(struct unit *unit, const struct node *node);
// Hands the thread to the agent, to go on at `pc`.
void program_exit(struct unit *unit, uint64_t pc);

enum { MAX_CHECKED_BYTES = 96 };

// Checks that the original at `tagged_pc` still has these bytes. If not, it takes a stale exit.
void program_check(struct unit *unit, uint64_t tagged_pc, const uint8_t *bytes, size_t size);
void program_stale_exit(struct unit *unit, uint64_t tagged_pc);
