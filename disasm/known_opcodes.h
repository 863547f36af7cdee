// Tells which VEX, XOP and EVEX opcodes the decoder knows for certain.
#pragma once

#include "disasm/decode_form.h"

bool is_known_vector_opcode(union variant variant);
