// Code that leaves every register to the program: the copy of the allocator, and the displaced
// instructions of breakpoints. Its only scratch space is the stack, past the red zone.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// Any node but a direct jump or call.
void allocator_node(struct unit *unit, const struct node *node);
void allocator_push(struct output *out, uint64_t return_address);
void allocator_trampoline(struct cache *cache, enum trampoline trampoline, uint64_t argument);
// Where a stack trampoline sends a thread that is to go on at `tagged_pc`; its code comes next.
void emit_landing_pad(struct output *out, uint64_t tagged_pc);

// Emits `insn` to run at another address; its jumps go to the original targets. Returns whether it
// falls through.
bool emit_displaced(struct output *out, const struct insn *insn);
// Does the same, but its jumps go through the agent.
bool emit_displaced_in_allocator(struct cache *cache, const struct insn *insn);
// Has the agent send the thread on to `pc`.
void allocator_exit(struct cache *cache, uint64_t pc);

static inline bool can_displace(const struct insn *insn)
{
	return insn->flow < FLOW_SYSCALL && insn->flow != FLOW_COUNT_BRANCH &&
	       insn->flow != FLOW_TRANSACTION;
}
