// Finds files, lines and inlined calls in a module's DWARF.
#pragma once

#include "unwind/debug_info.h"
#include "unwind/module.h"
#include "unwind/symbolize.h"

struct source_index;

// The result borrows `module`. It is NULL if there is no DWARF, here or on a debuginfod server.
struct source_index *source_index_create(struct module *module, enum debug_use use);
void source_index_destroy(struct source_index *index);

// Gives the function whose code holds `offset`.
bool source_index_function(struct source_index *index, uint64_t offset, Dwarf_Die *ret);

// Works as symbolize(), but leaves `function` unset. Returns 0 for code that DWARF does not cover.
size_t source_index_find(struct source_index *index, uint64_t offset,
			 struct location ret[MAX_INLINE_DEPTH]);
