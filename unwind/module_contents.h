// What a module's segments hold, and the symbols that the loader puts into its slots.
#pragma once

#include <glib.h>

#include "unwind/module.h"

// Whether it is a program, as opposed to a library.
bool module_is_program(const struct module *module);
// Whether `offset` lies in a segment that is loaded writable.
bool module_is_writable(const struct module *module, uint64_t offset);
// Whether its data or its relocations hold the address of `offset`.
bool module_holds_address(const struct module *module, uint64_t offset);
bool module_imports(struct module *module, const char *name);

// From the offset of each slot of its global offset table to a struct symbol, whose own offset is
// 0 if another module defines it.
GHashTable *module_slots(struct module *module);
