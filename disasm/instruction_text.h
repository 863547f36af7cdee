// Disassembles one of the program's instructions for the reports.
#pragma once

#include "disasm/instruction_bytes.h"

// Returns Intel syntax, such as "mov rax, qword ptr [rdi + 0x18]", or NULL for a length of 0. What
// capstone cannot read rightly comes as ".byte 0x62, ...". The caller frees the result.
char *instruction_text(const struct instruction_bytes *instruction);
