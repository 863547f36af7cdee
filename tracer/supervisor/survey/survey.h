// What a module's symbols say: where its breakpoints go, and whether it can be traced at all.
#pragma once

#include <glib.h>

#include "tracer/agent/abi.h"
#include "unwind/module.h"

struct hook_site {
	struct hook hook; // Its address is an offset in the module.
	uint64_t size;
	const char *symbol;
	char *name;
	size_t rank; // Of its name; see struct known_symbol.
	uint32_t custom; // An index into the --allocator options, or NO_ID.
	uint64_t room; // Bytes before the next function's first.
};

struct survey {
	GArray *sites;
	GArray *unseen_entries; // Of struct unseen_entry, or NULL.
	const struct allocator_description *allocator; // NULL if it has none that we know.
	const char *inlined_allocator; // The name of one that it holds, or NULL.
	struct range exit; // Of the function exit(), if it is here.
	bool defines_malloc;
	bool is_glibc;
	bool is_runtime; // The C or C++ library, or the loader.
	bool has_unknown_tables; // Its allocator's cannot be told from the program's data.
	bool has_sanitizer;
	bool is_go;
	bool has_rseq; // Restartable sequences, which would not abort in a copy.
};

// `custom` is an array of struct custom_allocator.
void survey_module(struct module *module, const GArray *custom, struct survey *ret);
