// Matches suppression rules against a site: its allocator, then its frames with inlined calls.
#include <fnmatch.h>
#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/suppressions/rule.h"
#include "tracer/command/suppressions/suppressions.h"

struct candidate {
	struct location location;
	const char *module;
	char *bare_name; // NULL unless Valgrind may know the function by another name than we do.
	bool is_allocator;
};

char *suppression_bare_name(const char *function)
{
	if (strcmp(function, "(below main)") == 0 || g_str_has_prefix(function, "__libc_start_"))
		return g_strdup("(below main)");
	g_autofree char *name = short_name(function);
	const char *scope_end = g_strrstr(name, "::");
	const char *bare = scope_end ? scope_end + 2 : name;
	bare += g_str_has_prefix(bare, "__GI_") ? strlen("__GI_") : 0;
	bare += strspn(bare, "_");
	// Under Valgrind, glibc starts threads with the older system call.
	return strcmp(bare, "clone3") == 0 ? g_strdup("clone")
					   : g_strndup(bare, strcspn(bare, "@"));
}

static bool glob_matches(const char *glob, const char *text)
{
	return text && fnmatch(glob, text, 0) == 0;
}

static bool object_matches(const char *glob, const struct candidate *frame)
{
	// Valgrind's allocators are in a library of its own, and entries written for it name that.
	return glob_matches(glob, frame->module) ||
	       (frame->is_allocator && g_strstr_len(glob, -1, "vgpreload"));
}

static bool frame_matches(const struct frame_pattern *pattern, const struct candidate *frame)
{
	const struct location *location = &frame->location;
	const char *glob = pattern->glob;
	switch (pattern->type) {
	case PATTERN_SYMBOL:
		// Valgrind calls a function without a name "???".
		return glob_matches(glob, location->linkage_name) ||
		       glob_matches(pattern->bare_glob, frame->bare_name) ||
		       glob_matches(glob, location->function ? location->function : "???");
	case PATTERN_OBJECT:
		return object_matches(glob, frame);
	case PATTERN_SOURCE:
		return location->file && (!pattern->line || pattern->line == location->line) &&
		       (glob_matches(glob, text_basename(location->file)) ||
			glob_matches(glob, location->file));
	default:
		// In LeakSanitizer the allocator is not in libc, so leak:libc must not match it.
		return glob_matches(glob, location->function) ||
		       glob_matches(glob, location->file) ||
		       (!frame->is_allocator && glob_matches(glob, frame->module));
	}
}

// As in a glob, only the latest skip ever needs to be retried. The stack may outlast the rule.
static bool rule_matches(const struct frame_pattern *patterns, guint count, const GArray *stack,
			 guint first_frame)
{
	guint retry_pattern = 0;
	guint retry_frame = 0;
	for (guint next = 0, frame = first_frame; next < count;) {
		if (patterns[next].type == PATTERN_SKIP) {
			retry_pattern = ++next;
			retry_frame = frame;
		} else if (frame < stack->len &&
			   frame_matches(&patterns[next],
					 &g_array_index(stack, struct candidate, frame))) {
			next++;
			frame++;
		} else if (retry_pattern && frame < stack->len) {
			next = retry_pattern;
			frame = ++retry_frame;
		} else {
			return false;
		}
	}
	return true;
}

static void clear_candidate(void *data)
{
	g_free(((struct candidate *)data)->bare_name);
}

// Valgrind's own realloc and aligned allocators call another, which it shows as a frame before
// them or in their place.
static const char *valgrind_inner_allocator(const struct allocator_info *allocator)
{
	switch (allocator->kind) {
	case KIND_REALLOC:
		return "malloc";
	case KIND_POSIX_MEMALIGN:
	case KIND_MEMALIGN:
		return "memalign";
	default:
		return NULL;
	}
}

static void add_frame(GArray *stack, const struct catalog *catalog, const struct frame_info *frame)
{
	bool has_aliases = runtime_is_system_module(catalog, frame->module);
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *location = &frame->locations[i];
		struct candidate candidate = {
			.location = *location, .module = catalog_module_path(catalog, frame->module)
		};
		if (location->function && (location->inlined || has_aliases))
			candidate.bare_name = suppression_bare_name(location->function);
		g_array_append_val(stack, candidate);
	}
}

// *ret_own is the position of the allocator that was called.
static GArray *expand_stack(struct catalog *catalog, const struct site_info *site, guint *ret_own)
{
	GArray *stack = g_array_new(FALSE, FALSE, sizeof(struct candidate));
	g_array_set_clear_func(stack, clear_candidate);
	const struct allocator_info *allocator = catalog_allocator(catalog, site->allocator);
	struct candidate own = { .location.linkage_name = valgrind_inner_allocator(allocator),
				 .module = catalog_module_path(catalog, allocator->module),
				 .is_allocator = true };
	if (own.location.linkage_name)
		g_array_append_val(stack, own);
	*ret_own = stack->len;
	own.bare_name = g_strdup(own.location.linkage_name);
	own.location =
		(struct location){ .function = allocator->name, .linkage_name = allocator->symbol };
	g_array_append_val(stack, own);
	for (uint32_t i = 0; i < site->depth; i++)
		add_frame(stack, catalog, catalog_symbolize(catalog, site->frames[i]));
	return stack;
}

unsigned suppressions_match(const struct suppressions *suppressions, struct catalog *catalog,
			    const struct site_info *site, unsigned kinds)
{
	g_autoptr(GArray) stack = NULL;
	guint own = 0;
	unsigned suppressed = 0;
	for (guint i = 0; i < suppressions->rules->len; i++) {
		const struct suppression_rule *rule =
			&g_array_index(suppressions->rules, struct suppression_rule, i);
		if (!(rule->kinds & kinds & ~suppressed))
			continue;
		stack = stack ? stack : expand_stack(catalog, site, &own);
		const struct frame_pattern *patterns = &g_array_index(
			suppressions->patterns, struct frame_pattern, rule->first_pattern);
		if (rule_matches(patterns, rule->pattern_count, stack, own) ||
		    (own && patterns[0].type != PATTERN_SKIP &&
		     rule_matches(patterns, rule->pattern_count, stack, 0)))
			suppressed |= rule->kinds & kinds;
	}
	return suppressed;
}
