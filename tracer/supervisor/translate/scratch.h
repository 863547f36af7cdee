// Makes room in the program's copy: moves its r10, r11 and flags out of our way and back.
#pragma once

#include "tracer/supervisor/translate/output.h"

enum { R10_BIT = 1 << GPR_R10, R11_BIT = 1 << GPR_R11 };

// Loads the program's values of those of r10 and r11 whose bits are in `registers`.
void load_program_registers(struct output *out, unsigned registers);
// From here on their values are in the registers only.
void record_live_registers(struct output *out, unsigned registers);
// Emit it after an instruction that wrote them.
void store_program_registers(struct output *out, unsigned registers, uint64_t next_tagged);

// Both change r10.
void spill_flags(struct output *out);
void restore_flags(struct output *out);

// Leaves in r11 the address of an operand, its segment's base included. Changes r10.
void emit_operand_address(struct output *out, const struct insn *insn,
			  struct memory_operand operand);
