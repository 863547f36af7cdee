// The one way to capstone. Each thread has a handle of its own, which is opened on first use.
#pragma once

#include <capstone/capstone.h>

#include "disasm/registers.h"

// Returns capstone's detailed view of the instruction, or NULL. It lasts until the thread's next
// call.
const cs_insn *disassemble(const uint8_t *code, size_t size, uint64_t address);
// Returns the handle that capstone's other functions want with the result of disassemble().
csh disassembler_handle(void);

// Returns the register of which `name` is 32 or 64 bits, or GPR_NONE.
enum gpr gpr_named(x86_reg name);
