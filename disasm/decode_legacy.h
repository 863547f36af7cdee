// Works out the forms of instructions without a VEX, XOP or EVEX prefix.
#pragma once

#include "disasm/decode_form.h"

// Returns false if no instruction has this variant.
bool legacy_form(union variant variant, struct form *ret);
