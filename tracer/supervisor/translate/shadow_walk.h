// The code that follows the shadow from an operand's address towards its cell. It changes r10, r11
// and the flags.
#pragma once

#include "tracer/supervisor/translate/unit.h"

struct walked_operand {
	const struct insn *insn;
	struct memory_operand operand;
	bool is_saved; // The walk keeps its address in `probed_address`, and need not work it out
		       // again.
};

// Returns whether the operand's address can be worked out in one register.
bool is_simple_address(const struct insn *insn, const struct memory_operand *operand);

// Leaves the address in r10. The other steps come after this one.
void emit_walked_address(struct output *out, const struct walked_operand *walked);
// Leaves the address's low half in `to`, and changes nothing else.
void emit_low_address(struct output *out, const struct walked_operand *walked, enum gpr to);

enum { OPERAND_SIZE_PREFIX = 0x66 };

// Returns whether the address needs neither r10 nor r11 to be worked out.
bool is_scratchless_address(const struct insn *insn, const struct memory_operand *operand);
// Adds the address to the low 16 bits of r10, and keeps r11. It must be scratchless, or saved.
void emit_add_low_address(struct code *code, const struct walked_operand *walked);

// Turns the address in r10 into an eighth of the address of its page's entry. If the result is not
// negative, there is no entry, and r11 is below LOWEST_SHADOW_VALUE.
void emit_directory_step(struct code *code);
// Then loads the entry into r11. If the result is not positive, it is the whole page's value.
void emit_page_step(struct code *code);
// Otherwise this leaves in r10 the index of the value, which lies at (%r11,%r10,4).
void emit_detail_step(struct output *out, const struct walked_operand *walked);
