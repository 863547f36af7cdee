// Re-encodes an instruction so that it does the same at another address.
#pragma once

#include "disasm/emit.h"

static inline bool is_rip_relative(const struct insn *insn)
{
	return insn->memory_count && insn->memory[0].base == GPR_RIP_RELATIVE;
}

static inline uint64_t insn_end(const struct insn *insn)
{
	return insn->address + insn->length;
}

// Copies an instruction that does not branch. A RIP-relative operand must be in reach.
void emit_copy(struct code *code, const struct insn *insn);

// Returns a register that emit_rebased() can use: `insn` names it in its address at most.
enum gpr spare_base(const struct insn *insn);

// Returns whether a RIP-relative instruction can be given one of r8-r15 as its base.
bool takes_high_base(const struct insn *insn);
// Returns whether it can do without a base.
bool has_low_address(const struct insn *insn);

// Copies `insn` with its ModRM operand, segment included, replaced by (%base), or with GPR_NONE by
// its own low address.
void emit_rebased(struct code *code, const struct insn *insn, enum gpr base);

// Copies loop or jrcxz, and returns the displacement for aim_short().
uint8_t *emit_count_branch(struct code *code, const struct insn *insn);

// If `insn` computes rsp from a word of memory, returns the opcode that does the same; otherwise 0.
enum opcode stack_pointer_update(const struct insn *insn);

// Returns how far a push or a pop of a memory operand moves rsp, or 0 for any other instruction.
int push_pop_distance(const struct insn *insn);

// Returns whether an instruction with a memory operand may use rsp in any other way too.
bool may_use_stack_pointer(const struct insn *insn);

// Returns the small constant that `insn` adds to all 64 bits of a register, or 0 if it does
// anything else.
int32_t constant_step(const struct insn *insn);

bool adds_to_stack_pointer(const struct insn *insn);
bool pops_register(const struct insn *insn);
bool pops_flags(const struct insn *insn);

// Returns whether `insn` loads the GS selector, which also replaces the GS base.
bool loads_gs_selector(const struct insn *insn);

// Returns whether a call or a jump with a 32-bit displacement could have these two bytes just
// before it.
static inline bool ends_jump_opcode(const uint8_t bytes[2])
{
	return (bytes[1] & 0xfe) == 0xe8 || (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80);
}

// Returns the address of an operand, without its segment's base.
static inline uint64_t operand_address(const struct memory_operand *operand, bool address32,
				       const uint64_t registers[GPR_COUNT])
{
	uint64_t address = operand->displacement;
	if (operand->base < GPR_COUNT)
		address += registers[operand->base];
	if (operand->index < GPR_COUNT)
		address += registers[operand->index] * operand->scale;
	return address32 ? (uint32_t)address : address;
}
