// Disassembles one of the program's instructions for the reports.
#pragma once

#include "disasm/decode.h"

// The translator keeps these, because code may be gone or rewritten by the time of a report.
struct instruction_bytes {
	uint8_t length; // It is 0 if the instruction is not known.
	uint8_t bytes[INSN_MAX_LENGTH];
};

// Returns Intel syntax, such as "mov rax, qword ptr [rdi + 0x18]", or NULL for a length of 0. What
// capstone cannot read rightly comes as ".byte 0x62, ...". The caller frees the result.
char *instruction_text(const struct instruction_bytes *instruction);
