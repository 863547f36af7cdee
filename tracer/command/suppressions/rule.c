// Stores rules, prepares their patterns for matching, and indexes them by function.
#include "tracer/command/suppressions/rule.h"

#include <string.h>

#include "tracer/command/suppressions/names.h"
#include "unwind/demangle.h"

struct suppressions *suppressions_new(void)
{
	struct suppressions *suppressions = g_new(struct suppressions, 1);
	*suppressions = (struct suppressions){
		.rules = g_array_new(FALSE, FALSE, sizeof(struct suppression_rule)),
		.patterns = g_array_new(FALSE, FALSE, sizeof(struct frame_pattern)),
		.strings = g_string_chunk_new(4096),
		.by_function = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						     (GDestroyNotify)g_array_unref),
		.unindexed = g_array_new(FALSE, FALSE, sizeof(guint)),
	};
	return suppressions;
}

void suppressions_free(struct suppressions *suppressions)
{
	if (!suppressions)
		return;
	g_array_unref(suppressions->rules);
	g_array_unref(suppressions->patterns);
	g_string_chunk_free(suppressions->strings);
	g_hash_table_unref(suppressions->by_function);
	g_array_unref(suppressions->unindexed);
	g_free(suppressions);
}

static const char *keep(struct suppressions *suppressions, const char *text)
{
	return g_string_chunk_insert_const(suppressions->strings, text);
}

// Escapes the characters that fnmatch() would take as special and the format does not.
static const char *keep_glob(struct suppressions *suppressions, const char *text,
			     const char *literal)
{
	g_autoptr(GString) glob = g_string_new(NULL);
	for (; *text; text++) {
		if (strchr(literal, *text))
			g_string_append_c(glob, '\\');
		g_string_append_c(glob, *text);
	}
	return keep(suppressions, glob->str);
}

static void describe_function(struct suppressions *suppressions, struct frame_pattern *pattern,
			      const char *text)
{
	// "f.*" stands for the compiler's clones of f, and so for f.
	g_autofree char *symbol =
		g_strndup(text, strlen(text) - (g_str_has_suffix(text, ".*") ? strlen(".*") : 0));
	// "_ZN1aC?Ev" stands for the variants of one constructor, and likewise with a D.
	char *variant = g_str_has_prefix(symbol, "_Z") ? strchr(symbol, '?') : NULL;
	if (variant && strchr("CD", variant[-1]))
		*variant = '1';
	if (!strpbrk(symbol, "*?")) {
		g_autofree char *function = demangle(symbol);
		pattern->function = keep(suppressions, function);
	}
	// Cutting a glob with wildcards, or a scope off a name, could leave one that matches far
	// more.
	g_autofree char *bare = name_bare(symbol);
	bool exact = !strpbrk(bare, "*?") && !memchr(symbol, ':', strcspn(symbol, "<"));
	pattern->bare_glob = exact ? keep_glob(suppressions, bare, "\\[") : pattern->glob;
}

void rules_add_pattern(struct suppressions *suppressions, enum pattern_type type, const char *text,
		       uint32_t line)
{
	struct frame_pattern pattern = {
		.type = type,
		.glob = keep_glob(suppressions, text, type == PATTERN_ANY_NAME ? "\\[?" : "\\["),
		.line = line,
	};
	if (type == PATTERN_SYMBOL)
		describe_function(suppressions, &pattern, text);
	g_array_append_val(suppressions->patterns, pattern);
}

// Returns the list under the function of the rule's that the fewest others share. The first pattern
// is left out, since it names the allocator, which has aliases and is in every stack.
static GArray *shortest_list(struct suppressions *suppressions, const struct suppression_rule *rule)
{
	const struct frame_pattern *patterns = rule_patterns(suppressions, rule);
	GArray *shortest = NULL;
	for (guint i = 1; i < rule->pattern_count; i++) {
		if (!patterns[i].function)
			continue;
		g_autofree char *bare = name_bare(patterns[i].function);
		GArray *list = g_hash_table_lookup(suppressions->by_function, bare);
		if (!list) {
			list = g_array_new(FALSE, FALSE, sizeof(guint));
			g_hash_table_insert(suppressions->by_function, g_steal_pointer(&bare),
					    list);
		}
		if (!shortest || list->len < shortest->len)
			shortest = list;
	}
	return shortest ?: suppressions->unindexed;
}

void rules_add(struct suppressions *suppressions, struct suppression_rule rule)
{
	rule.origin.path = keep(suppressions, rule.origin.path);
	rule.origin.name = keep(suppressions, rule.origin.name);
	rule.pattern_count = suppressions->patterns->len - rule.first_pattern;
	g_array_append_val(shortest_list(suppressions, &rule), suppressions->rules->len);
	if (rule.system_call)
		rule.system_call = keep(suppressions, rule.system_call);
	g_array_append_val(suppressions->rules, rule);
}
