// What each function of a module calls, and which static variables it uses. Functions are those
// of the module's call frame information, so a stripped module has them too.
#pragma once

#include <glib.h>

#include "tracer/base/map.h"
#include "unwind/module.h"

enum variable_use { USE_LOAD = 1, USE_STORE = 2, USE_ADDRESS = 4 };

struct function {
	uint64_t start;
	uint64_t end;
	const char *name; // Or NULL.
	bool is_global;
	bool writes_memory; // Outside its frame.
	bool calls_pointer; // It calls or jumps to a place that its code does not name.
	GPtrArray *imports; // The names of the functions that it calls in other modules.
	GArray *callees; // Their offsets. It may also jump to them, or take their addresses.
	struct map variables; // From an offset to a set of enum variable_use.
	GPtrArray *callers; // Of struct function; filled by code_graph_find_callers().
};

struct code_graph;

struct code_graph *code_graph_new(struct module *module);
void code_graph_free(struct code_graph *graph);

// Returns the function around `offset`, which is decoded on first use, or NULL.
struct function *code_graph_function(struct code_graph *graph, uint64_t offset);
// Decodes all of the code around `offset`, and returns its functions. The graph owns the array.
const GPtrArray *code_graph_find_callers(struct code_graph *graph, uint64_t offset);
