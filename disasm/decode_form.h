// A form is what all instructions of one variant do. Tables select variants by patterns.
#pragma once

#include "disasm/decode_fields.h"

enum trait {
	// These tell what happens to the r/m operand, if it is memory or, with RM_GPR, a general
	// register.
	LOADS = 1 << 0,
	STORES = 1 << 1,
	RM_GPR = 1 << 2,
	// These tell of the other fields, if they name general registers.
	READS_REG = 1 << 3,
	WRITES_REG = 1 << 4,
	READS_VVVV = 1 << 5,
	WRITES_VVVV = 1 << 6,

	READS_FLAGS = 1 << 7,
	KILLS_FLAGS = 1 << 8,
	SHIFTS = 1 << 9, // It kills the flags unless its immediate count is 0.

	// These are the memory operands that ModRM does not encode.
	LOADS_RSI = 1 << 10,
	LOADS_RDI = 1 << 11,
	STORES_RDI = 1 << 12,
	STORES_AT_REG = 1 << 13,
	ABSOLUTE = 1 << 14, // The r/m operand is an address that follows the opcode.

	STRING = 1 << 15, // A rep prefix repeats it.
	STRIDED = 1 << 16, // The index is no part of the first address: a tile row's stride.
	FP16 = 1 << 17, // A broadcast reads 2 bytes.
	PACKS = 1 << 18, // Compress and expand scale a short displacement by the element.
	VECTOR_INDEX = 1 << 19,

	// These follow from the opcode alone; see register_traits().
	WRITES_UNNAMED = 1 << 20, // It may write registers below r8 that no field names.
	BYTE_REGISTERS = 1 << 21, // Registers 4-7 may stand for ah, ch, dh and bh.
	MOVES_WHOLE = 1 << 22, // A register that it writes gets a whole new value.
};

// In tables, a width is a number of bytes or one of these.
enum width {
	FULL = -1, // The vector length.
	HALF = -2,
	QUARTER = -3,
	RESIZED = -4, // The narrow side of vpmov*, told by the opcode's low nibble.
	DUPLICATED = -5, // vmovddup
	BY_W = -6, // 4 or 8.
	OPERAND = -7, // 2, 4 or 8.
	OPERAND_TO_4 = -8, // 2 or 4.
	FAR_POINTER = -9,
	MASK = -10, // kmov
	X87_ENVIRONMENT = -11,
	X87_STATE = -12,
};

struct form {
	uint32_t traits; // enum trait
	int16_t width; // Each memory operand has this width.
	int8_t immediate; // It is the immediate's size.
	uint8_t flow; // enum flow
	uint8_t special; // enum special
	uint8_t displacement_shift; // EVEX scales a one-byte displacement.
};

// A pattern that names no constraint of one of these groups accepts the whole group.
enum constraint {
	ANY = 0,

	NP = 1 << SELECT_NONE,
	P66 = 1 << SELECT_66,
	PF3 = 1 << SELECT_F3,
	PF2 = 1 << SELECT_F2,

	W0 = 1 << 4,
	W1 = 1 << 5,

	MEMORY = 1 << 6,
	REGISTER = 1 << 7,

	VEX = 1 << 8,
	EVEX = 1 << 9,

	EVEN = 1 << 10, // These two test the opcode.
	ODD = 1 << 11,
};
#define DIGIT(n) (1 << (12 + (n)))

struct pattern {
	uint8_t map; // enum opcode_map
	uint8_t first; // The opcodes run from `first` to `last`.
	uint8_t last;
	uint32_t constraints; // enum constraint
};

bool pattern_matches(const struct pattern *pattern, union variant variant);

// Returns those of the last three traits that this variant has.
uint32_t register_traits(union variant variant);

// Returns the bytes that `width`, a number or an enum width, stands for in this variant.
int width_in_bytes(int width, union variant variant);
