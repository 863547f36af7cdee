// Works out the forms of instructions without a VEX, XOP or EVEX prefix.
#pragma once

#include <capstone/capstone.h>

#include "disasm/decode_form.h"

struct disassembler {
	csh handle; // Its detail option is on.
	cs_insn *insn;
};

// Returns false if no instruction has this variant.
bool legacy_form(const struct disassembler *capstone, union variant variant, struct form *ret);
