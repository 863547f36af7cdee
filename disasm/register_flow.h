// What an instruction does to one general register, as far as following a pointer needs to know.
#pragma once

#include "disasm/decode.h"

enum register_change {
	REGISTER_KEPT,
	REGISTER_LOST, // It gets a value that is no pointer, or one that cannot be followed.
	REGISTER_LOADED, // From `source`.
	REGISTER_COMPUTED, // As the address of `source`, which covers moves and additions too.
	REGISTER_OFFSET_BY_MEMORY, // The value at `source` is added to it.
	REGISTER_RETURNED, // By the call.
};

struct register_flow {
	enum register_change change;
	struct memory_operand source;
};

struct register_flow register_flow(const struct insn *insn, enum gpr reg);
