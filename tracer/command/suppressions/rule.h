// What both suppression formats are parsed into: patterns to match from the allocator outwards.
#pragma once

#include <glib.h>
#include <stdint.h>

enum pattern_type {
	PATTERN_SKIP, // Any number of frames.
	PATTERN_SYMBOL, // The mangled function.
	PATTERN_OBJECT,
	PATTERN_SOURCE,
	PATTERN_ANY_NAME, // The demangled function, the source file or the module.
};

struct frame_pattern {
	enum pattern_type type;
	const char *glob; // For fnmatch().
	const char *bare_glob; // For PATTERN_SYMBOL: to match against bare names.
	uint32_t line; // For PATTERN_SOURCE; 0 for any.
};

struct suppression_rule {
	unsigned kinds; // A set of 1 << enum leak_kind.
	guint first_pattern;
	guint pattern_count;
};

// A function's name without scope, template arguments, version or glibc's prefixes, for g_free().
// Valgrind names inlined functions so, and may pick any alias of a function of the C library.
char *suppression_bare_name(const char *function);

struct suppressions {
	GArray *rules;
	GArray *patterns;
	GStringChunk *globs;
};
