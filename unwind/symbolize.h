// Turns a code address into functions, files and lines.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/module.h"

// The strings live as long as the module and may hold any bytes. NULL or 0 means unknown.
struct location {
	const char *function; // It is demangled.
	const char *linkage_name; // It is spelled as in the symbol table.
	const char *file;
	uint32_t line;
	bool inlined;
};

enum { MAX_INLINE_DEPTH = 128 };

// Describes the instruction that holds `offset`, innermost first; for a return address pass
// one less. Returns how many locations it wrote: at least one.
size_t symbolize(struct module *module, uint64_t offset, struct location ret[MAX_INLINE_DEPTH]);

enum { DOWNLOAD_PATIENCE = 200000 }; // These microseconds are enough for files in the local cache.

// A budget is how long a caller may still wait for debuginfod servers, while a target waits too.
struct download_budget {
	int64_t microseconds;
	bool fell_short; // The last answer lacks a file that is still on its way.
};

// Works as symbolize(), but keeps to `budget`. With NULL it too waits for as long as it takes.
size_t symbolize_within(struct module *module, uint64_t offset, struct download_budget *budget,
			struct location ret[MAX_INLINE_DEPTH]);
