// Derives rules from machine code that has no call frame information, such as musl's.
#pragma once

#include "unwind/unwind_rule.h"

// As module_unwind_rule(). UNWIND_GUESS if the code does not tell.
struct unwind_rule analyse_frame(struct module *module, uint64_t offset, bool exact);
