// The forms of instructions without a VEX, XOP or EVEX prefix.
#pragma once

#include <capstone/capstone.h>

#include "disasm/decode_form.h"

struct disassembler {
	csh handle; // With detail on.
	cs_insn *insn;
};

// False if no instruction has this variant.
bool legacy_form(const struct disassembler *capstone, union variant variant, struct form *ret);
