// Splits an instruction into its encoded fields, up to the immediate, without knowing what it does.
#pragma once

#include "disasm/decode.h"

enum rex_bit { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

enum opcode_map {
	MAP_PRIMARY,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
	MAP_5 = 5, // This map and the next are those of half precision.
	MAP_6,
	MAP_XOP8 = 8,
	MAP_XOP9,
	MAP_XOPA,
};

// A selector is the prefix that chooses among the instructions of one opcode. VEX numbers them so.
enum selector { SELECT_NONE, SELECT_66, SELECT_F3, SELECT_F2 };

// A variant is the fields that decide what an instruction does. Instructions of one variant differ
// only in their registers, addressing and constants, so a large program has just a few thousand
// variants.
union variant {
	struct {
		unsigned opcode : 8;
		unsigned map : 4; // enum opcode_map
		unsigned encoding : 3; // enum encoding
		unsigned selector : 2; // enum selector
		unsigned operand16 : 1; // There is a 0x66 prefix, selector or not.
		unsigned wide : 1; // It is the W bit.
		unsigned vector_length : 2; // A vector has 16 << vector_length bytes.
		unsigned broadcast : 1;
		unsigned has_modrm : 1;
		unsigned rm_is_register : 1; // It is also set when the opcode names the register.
		unsigned digit : 3; // It is ModRM's reg field, which extends some opcodes.
	};
	uint32_t key;
};

struct insn_fields {
	union variant variant;
	int32_t displacement;
	uint8_t displacement_size;
	// These register numbers include their extension bits.
	uint8_t reg;
	uint8_t rm;
	uint8_t vvvv;
	uint8_t base; // enum gpr
	uint8_t index; // enum gpr
	uint8_t vector_index; // It is the SIB index as a gather reads it.
	uint8_t opmask;
	uint8_t scale;
	uint8_t segment; // enum segment
	uint8_t prefix_length;
	uint8_t modrm_offset;
	uint8_t end; // It is just past the last field.
	bool address32;
};

// fields_parse() may read this much: on malformed code it looks past the longest instruction.
enum { FIELDS_WINDOW = 32 };

// Returns false if no instruction is encoded like this.
bool fields_parse(const uint8_t code[FIELDS_WINDOW], struct insn_fields *ret);
