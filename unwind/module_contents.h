// Tells what a module's segments hold, and which symbols the loader puts into its offset table.
#pragma once

#include <glib.h>

#include "unwind/module.h"

// Returns whether the module is a program, as opposed to a library.
bool module_is_program(const struct module *module);
// Returns whether `offset` lies in a segment that is loaded writable.
bool module_is_writable(const struct module *module, uint64_t offset);
// Returns whether the module's data or relocations hold the address of `offset`.
bool module_holds_address(const struct module *module, uint64_t offset);
bool module_imports(struct module *module, const char *name);

// Maps the offset of each entry of the global offset table to a struct symbol, whose own offset is
// 0 if another module defines it.
GHashTable *module_slots(struct module *module);
