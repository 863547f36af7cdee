// What every suppression format is parsed into: rules, whose patterns match a stack from the
// allocator outwards. Private to this folder.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/misuse.h"
#include "tracer/command/suppressions/suppressions.h"
#include "tracer/protocol/event.h"

// This comment line marks a Valgrind entry as one of --write-suppressions. Valgrind's syntax cannot
// say "any library frames, but no others" or "this function, inlined or not", and the mark does.
#define ANY_BUILD_MARK "# ptrace-mtrace: any build"

// A rule covers a set of findings: 1 << enum leak_kind, and these bits above those.
#define MISUSE_BIT(kind) (1U << (LEAK_KIND_COUNT + (kind)))
#define ALL_LEAKS (MISUSE_BIT(0) - 1)
#define ALL_MISUSE (~ALL_LEAKS)
#define ALL_ACCESSES (-MISUSE_BIT(MISUSE_USE_AFTER_FREE))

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
	// For PATTERN_SYMBOL, this is the one function that it names, demangled, or NULL if it
	// names many.
	const char *function;
	const char *bare_glob; // For PATTERN_SYMBOL, to match against bare names.
	uint32_t line; // For PATTERN_SOURCE; 0 for any.
};

struct suppression_rule {
	struct suppression_origin origin;
	unsigned covers;
	unsigned access_size; // It covers only the instructions that access so many bytes, or 0.
	const char *system_call; // It covers only this one, as in "read(buf)"; or NULL.
	bool any_build; // It has ANY_BUILD_MARK.
	bool by_allocation; // It covers a misuse by the stack that allocated the block, too.
	guint first_pattern;
	guint pattern_count;
};

struct suppressions {
	GArray *rules;
	GArray *patterns;
	GStringChunk *strings;
	// Each rule's index is in one of these, so that a stack is tried only against the rules
	// that could match it.
	GHashTable *by_function; // From a bare name that some rules require to a GArray of them.
	GArray *unindexed;
};

static inline struct suppression_rule *rule_at(const struct suppressions *suppressions, guint index)
{
	return &g_array_index(suppressions->rules, struct suppression_rule, index);
}

static inline struct frame_pattern *rule_patterns(const struct suppressions *suppressions,
						  const struct suppression_rule *rule)
{
	return &g_array_index(suppressions->patterns, struct frame_pattern, rule->first_pattern);
}

// Adds a pattern to the rule that comes next. `text` has the wildcards of its type's format.
void rules_add_pattern(struct suppressions *suppressions, enum pattern_type type, const char *text,
		       uint32_t line);
// Adds a rule made of the patterns from `rule.first_pattern` on. Copies its strings.
void rules_add(struct suppressions *suppressions, struct suppression_rule rule);
