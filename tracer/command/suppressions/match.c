// Matches a rule's patterns against a stack: its allocator, then its frames with inlined calls.
#include "tracer/command/suppressions/match.h"

#include <fnmatch.h>
#include <string.h>

#include "tracer/base/text.h"
#include "tracer/command/suppressions/names.h"

static bool glob_matches(const char *glob, const char *text)
{
	return text && fnmatch(glob, text, 0) == 0;
}

// DWARF gives an inlined static function of C++ no mangled name, and so no scope or parameters.
static bool is_inlined_copy(const struct frame_pattern *pattern, const struct stack_entry *entry)
{
	if (!pattern->function || !entry->bare_name || !entry->location.inlined ||
	    g_strcmp0(entry->location.function, entry->location.linkage_name) != 0)
		return false;
	g_autofree char *bare = name_bare(pattern->function);
	return strcmp(bare, entry->bare_name) == 0;
}

static bool symbol_matches(const struct frame_pattern *pattern, const struct stack_entry *entry,
			   bool any_build)
{
	const struct location *location = &entry->location;
	// Valgrind calls a function without a name "???".
	return (pattern->function && g_strcmp0(pattern->function, location->function) == 0) ||
	       glob_matches(pattern->glob, location->linkage_name) ||
	       glob_matches(pattern->glob, location->function ?: "???") ||
	       ((entry->has_aliases || any_build) &&
		glob_matches(pattern->bare_glob, entry->bare_name)) ||
	       (any_build && is_inlined_copy(pattern, entry));
}

static bool entry_matches(const struct frame_pattern *pattern, const struct stack_entry *entry,
			  bool any_build)
{
	const struct location *location = &entry->location;
	const char *glob = pattern->glob;
	switch (pattern->type) {
	case PATTERN_SYMBOL:
		return symbol_matches(pattern, entry, any_build);
	case PATTERN_OBJECT:
		// Valgrind's allocators are in a library of its own, which its entries name.
		return glob_matches(glob, entry->module) ||
		       (entry->is_allocator && strstr(glob, "vgpreload"));
	case PATTERN_SOURCE:
		return location->file && (!pattern->line || pattern->line == location->line) &&
		       (glob_matches(glob, text_basename(location->file)) ||
			glob_matches(glob, location->file));
	default:
		// In LeakSanitizer the allocator is not in libc, so leak:libc must not match it.
		return glob_matches(glob, location->function) ||
		       glob_matches(glob, location->file) ||
		       (!entry->is_allocator && glob_matches(glob, entry->module));
	}
}

// As in a glob, only the latest skip ever needs to be retried. The stack may outlast the rule.
static bool matches_from(const struct suppression_rule *rule, const struct frame_pattern *patterns,
			 const struct rule_stack *stack, guint position)
{
	guint retry_pattern = 0;
	guint retry_position = 0;
	for (guint next = 0; next < rule->pattern_count;) {
		const struct stack_entry *entry =
			position < stack->count ? &stack->entries[position] : NULL;
		// An entry that has named all that is known of a stack gets the benefit of the
		// doubt.
		if (position == stack->count && stack->caller_only && !retry_pattern &&
		    !stack->entries[position - 1].is_runtime)
			return true;
		if (patterns[next].type == PATTERN_SKIP) {
			retry_pattern = ++next;
			retry_position = position;
		} else if (entry && entry_matches(&patterns[next], entry, rule->any_build)) {
			next++;
			position++;
		} else if (entry && rule->any_build && entry->is_runtime) {
			position++;
		} else if (entry && retry_pattern) {
			next = retry_pattern;
			position = ++retry_position;
		} else {
			return false;
		}
	}
	return true;
}

bool rule_matches(const struct suppressions *suppressions, const struct suppression_rule *rule,
		  const struct rule_stack *stack)
{
	const struct frame_pattern *patterns = rule_patterns(suppressions, rule);
	return matches_from(rule, patterns, stack, stack->allocator) ||
	       (stack->allocator && patterns[0].type != PATTERN_SKIP &&
		matches_from(rule, patterns, stack, 0));
}
