// Whether one rule matches one stack. Private to this folder.
#pragma once

#include "tracer/command/suppressions/rule.h"

// An entry is one function of a stack. An inlined call is one too.
struct stack_entry {
	struct location location;
	const char *module;
	const char *bare_name; // NULL if the function is unknown.
	bool has_aliases; // Valgrind may know the function by its bare name only.
	bool is_runtime;
	bool is_allocator;
};

struct rule_stack {
	const struct stack_entry *entries; // Innermost first.
	guint count;
	guint allocator; // The position of the one that was called, after any inner allocator.
	bool caller_only; // The frames beyond the first were never recorded.
};

bool rule_matches(const struct suppressions *suppressions, const struct suppression_rule *rule,
		  const struct rule_stack *stack);
