// Works out the forms of VEX, XOP and EVEX instructions.
//
// capstone 4 fails on many of these and is silently wrong about others, so a table describes them.
#pragma once

#include "disasm/decode_form.h"

// Returns false if the opcode is not known.
bool vector_form(union variant variant, struct form *ret);
