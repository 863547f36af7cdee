// An instruction as it lay in the program. The translator keeps these, because code may be gone or
// rewritten by the time of a report.
#pragma once

#include <stdint.h>

enum { INSN_MAX_LENGTH = 15 };

struct instruction_bytes {
	uint8_t length; // It is 0 if the instruction is not known.
	uint8_t bytes[INSN_MAX_LENGTH];
};
