// Writes x86-64 instructions. The caller sees to it that the buffer has room.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "disasm/decode.h"

struct code {
	uint8_t *next;
	// A pointer into the buffer plus this is the address at which the code there runs.
	uint64_t bias;
	// Unless this is NULL, it gets the place of each 64-bit constant that is emitted.
	GPtrArray *wide_constants;
};

// The low byte is the opcode; OP_0F and OP_WIDE add the escape and REX.W. An instruction with one
// operand carries the opcode's extension, which takes the place of the register.
enum { OP_0F = 0x100, OP_WIDE = 0x200, OP_EXTENSION_SHIFT = 12 };

enum opcode {
	OP_ADD = OP_WIDE | 0x03,
	OP_ADD32 = 0x03,
	OP_XOR32 = 0x33,
	OP_COMPARE32 = 0x3b,
	OP_COMPARE = OP_WIDE | 0x3b,
	OP_EXTEND32 = OP_WIDE | 0x63,
	OP_TEST = OP_WIDE | 0x85,
	OP_STORE32 = 0x89,
	OP_STORE = OP_WIDE | 0x89,
	OP_LOAD32 = 0x8b,
	OP_LOAD = OP_WIDE | 0x8b,
	OP_LEA32 = 0x8d,
	OP_LEA = OP_WIDE | 0x8d,
	OP_NOT = OP_WIDE | 2 << OP_EXTENSION_SHIFT | 0xf7,
	OP_LOAD_IF_NOT_ZERO = OP_WIDE | OP_0F | 0x45,
	OP_ZERO_EXTEND8 = OP_0F | 0xb6,
	OP_ZERO_EXTEND16 = OP_0F | 0xb7,
	OP_EXTEND16 = OP_WIDE | OP_0F | 0xbf,
	// An immediate byte follows these...
	OP_ADD_SMALL = OP_WIDE | 0x83,
	OP_AND32_SMALL = 4 << OP_EXTENSION_SHIFT | 0x83,
	OP_COMPARE32_SMALL = 7 << OP_EXTENSION_SHIFT | 0x83,
	OP_COMPARE8_SMALL = 7 << OP_EXTENSION_SHIFT | 0x80,
	OP_ROTATE_RIGHT32 = 1 << OP_EXTENSION_SHIFT | 0xc1,
	OP_ROTATE_RIGHT = OP_WIDE | OP_ROTATE_RIGHT32,
	OP_SHIFT_LEFT32 = 4 << OP_EXTENSION_SHIFT | 0xc1,
	OP_SHIFT_LEFT = OP_WIDE | OP_SHIFT_LEFT32,
	OP_SHIFT_RIGHT32 = 5 << OP_EXTENSION_SHIFT | 0xc1,
	OP_SHIFT_RIGHT = OP_WIDE | OP_SHIFT_RIGHT32,
	OP_SHIFT_SIGNED = OP_WIDE | 7 << OP_EXTENSION_SHIFT | 0xc1,
	// ...and four bytes follow these.
	OP_ADD_LARGE = OP_WIDE | 0x81,
	OP_OR32_LARGE = 1 << OP_EXTENSION_SHIFT | 0x81,
	OP_COMPARE32_LARGE = 7 << OP_EXTENSION_SHIFT | 0x81,
	OP_STORE32_LARGE = 0xc7,
	OP_TEST32_LARGE = 0xf7,
	OP_INCREMENT = OP_WIDE | 0xff,
	OP_JUMP = 4 << OP_EXTENSION_SHIFT | 0xff,
};

// This is the register argument of an instruction that has none.
#define NO_REGISTER GPR_RAX

// The values 0-15 are the conditions of jcc.
enum condition {
	IF_BELOW = 2,
	IF_ZERO = 4,
	IF_NOT_ZERO = 5,
	IF_ABOVE = 7,
	IF_NOT_NEGATIVE = 9,
	IF_NOT_POSITIVE = 14,
	ALWAYS = 16,
	IF_RCX_ZERO
};

static inline uint64_t code_address(const struct code *code)
{
	return (uintptr_t)code->next + code->bias;
}

static inline struct memory_operand indexed(enum gpr base, enum gpr index, uint8_t scale,
					    int64_t displacement)
{
	return (struct memory_operand){
		.displacement = displacement, .base = base, .index = index, .scale = scale
	};
}

static inline struct memory_operand based(enum gpr base, int64_t displacement)
{
	return indexed(base, GPR_NONE, 1, displacement);
}

static inline struct memory_operand via_gs(struct memory_operand operand)
{
	operand.segment = SEGMENT_GS;
	return operand;
}

// Returns whether a 32-bit displacement reaches `address` from anywhere near the next instruction.
bool code_reaches(const struct code *code, uint64_t address);

void emit_bytes(struct code *code, const void *bytes, size_t size);
void emit_integer(struct code *code, uint64_t value, size_t size);

// A RIP-relative `operand` must be in reach, and no immediate may follow it.
void emit_memory(struct code *code, enum opcode opcode, enum gpr reg,
		 struct memory_operand operand);
void emit_registers(struct code *code, enum opcode opcode, enum gpr reg, enum gpr other);
void emit_with_byte(struct code *code, enum opcode opcode, enum gpr reg, int8_t immediate);

// The next instruction computes its address in 32 bits.
void emit_address32_prefix(struct code *code);

// None of these changes the flags.
void emit_move(struct code *code, enum gpr to, enum gpr from);
void emit_constant(struct code *code, enum gpr reg, uint64_t value);
// This takes WIDE_CONSTANT_SIZE bytes, of which `value` is the last eight.
void emit_wide_constant(struct code *code, enum gpr reg, uint64_t value);
void emit_move_stack(struct code *code, int32_t bytes);
void emit_return(struct code *code);
void emit_crc32(struct code *code, enum gpr sum, enum gpr value);

// These copy between the six status flags and ax. Restoring the flags changes al.
void emit_flags_to_ax(struct code *code);
void emit_flags_from_ax(struct code *code);

// Stores the first `width` bytes of a vector register, or 16 bits of a mask register.
void emit_store_vector(struct code *code, uint8_t vector, unsigned width, int32_t gs_offset);
void emit_store_mask(struct code *code, uint8_t mask, int32_t gs_offset);

// These return the displacement, for aim_short() and aim().
uint8_t *emit_short_jump(struct code *code, enum condition condition);
uint8_t *emit_jump(struct code *code, enum condition condition, uint64_t target);
uint8_t *emit_call(struct code *code, uint64_t target);
// Pads, so that the displacement of a jump or call that ends `size` bytes later can be aimed again
// while other processors run it.
void emit_live_padding(struct code *code, size_t size);

// Aims a short jump at the next instruction.
void aim_short(const struct code *code, uint8_t *displacement);
void aim(const struct code *code, uint8_t *displacement, uint64_t target);

enum { JUMP_SIZE = 5, BRANCH_SIZE = 6, FAR_JUMP_SIZE = 14, WIDE_CONSTANT_SIZE = 10 };

// Emits `jmp *0(%rip); .quad target`, which reaches any address and changes no register.
void emit_far_jump(struct code *code, uint64_t target);
