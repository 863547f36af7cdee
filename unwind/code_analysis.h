// Derives unwind rules from machine code that has no call frame information, such as musl's.
#pragma once

#include "unwind/unwind_rule.h"

// The arguments are those of module_unwind_rule(). Returns UNWIND_GUESS if the code does not tell.
struct unwind_rule analyse_frame(struct module *module, uint64_t offset, bool exact);
