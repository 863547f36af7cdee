// The functions that get a breakpoint, by symbol. A new allocator function is one more row.
#pragma once

#include <stddef.h>

#include "tracer/agent/recorder/recorder.h"

struct allocator_row {
	const char *symbol;
	enum allocator_kind kind;
	enum allocator_family family;
	enum hook_role role;
};

// Where several symbols name one function, the earliest row gives it its name.
extern const struct allocator_row allocator_table[];
extern const size_t allocator_table_length;

// NULL if there is none.
const struct allocator_row *allocator_table_find(const char *symbol);
