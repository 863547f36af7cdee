// Names code by a module's symbol tables.
#pragma once

#include "unwind/module.h"

struct symbol_index;

struct symbol_index *symbol_index_create(struct module *module);
void symbol_index_destroy(struct symbol_index *index);

// Returns the symbol that covers `offset`, or NULL. Of several names the most public wins, and
// among equals `source_name`, which may be NULL.
const char *symbol_index_find(const struct symbol_index *index, uint64_t offset,
			      const char *source_name);
