// Expands a site into the stack that rules see, and tries the rules that could match it.
#include "tracer/command/suppressions/suppressor.h"

#include <string.h>

#include "tracer/base/error.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/suppressions/match.h"
#include "tracer/command/suppressions/names.h"

struct suppressor {
	struct catalog *catalog;
	const struct suppressions *given;
	bool *used; // For each of the given rules.
	struct suppressions *embedded; // NULL if the program has none.
	GHashTable *bare_names; // By the address of the function's name.
	GArray *entries; // Of the stack that is being matched.
};

struct suppressor *suppressor_new(const struct suppressions *given, struct catalog *catalog)
{
	struct suppressor *suppressor = g_new(struct suppressor, 1);
	*suppressor = (struct suppressor){
		.catalog = catalog,
		.given = given && given->rules->len ? given : NULL,
		.used = g_new0(bool, given ? given->rules->len : 0),
		.bare_names = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.entries = g_array_new(FALSE, FALSE, sizeof(struct stack_entry)),
	};
	return suppressor;
}

void suppressor_free(struct suppressor *suppressor)
{
	g_free(suppressor->used);
	suppressions_free(suppressor->embedded);
	g_hash_table_unref(suppressor->bare_names);
	g_array_unref(suppressor->entries);
	g_free(suppressor);
}

// The dynamic linker would give LeakSanitizer the first definition, so that one alone counts.
bool suppressor_set_program(struct suppressor *suppressor, const struct image_info *images,
			    size_t count, GError **error)
{
	g_clear_pointer(&suppressor->embedded, suppressions_free);
	for (size_t i = 0; i < count; i++) {
		const char *text =
			catalog_module_suppressions(suppressor->catalog, images[i].module);
		if (!text)
			continue;
		g_autofree char *name =
			g_strdup_printf(EMBEDDED_SUPPRESSIONS "() of %s",
					catalog_module_name(suppressor->catalog, images[i].module));
		if (!*text)
			return fail(error,
				    "%s computes its result, and was not run; give its entries "
				    "with --suppressions",
				    name);
		suppressor->embedded = suppressions_new();
		return suppressions_parse(suppressor->embedded, name, text, strlen(text), error);
	}
	return true;
}

static const char *bare_name(struct suppressor *suppressor, const char *function)
{
	char *name = function ? g_hash_table_lookup(suppressor->bare_names, function) : NULL;
	if (function && !name) {
		name = name_bare(function);
		g_hash_table_insert(suppressor->bare_names, (void *)function, name);
	}
	return name;
}

static void add_frame(struct suppressor *suppressor, const struct frame_info *frame)
{
	const struct catalog *catalog = suppressor->catalog;
	bool in_system = runtime_is_system_module(catalog, frame->module);
	for (uint32_t i = 0; i < frame->location_count; i++) {
		const struct location *location = &frame->locations[i];
		struct stack_entry entry = {
			.location = *location,
			.module = catalog_module_path(catalog, frame->module),
			.bare_name = bare_name(suppressor, location->function),
			.has_aliases = location->inlined || in_system,
			.is_runtime = name_is_runtime(catalog, frame->module, location),
		};
		g_array_append_val(suppressor->entries, entry);
	}
}

// The result lasts until the next call.
static struct rule_stack expand_stack(struct suppressor *suppressor, const struct site_info *site)
{
	struct catalog *catalog = suppressor->catalog;
	GArray *entries = g_array_set_size(suppressor->entries, 0);
	const struct allocator_info *allocator = catalog_allocator(catalog, site->allocator);
	const char *inner = name_inner_allocator(allocator);
	struct stack_entry own = { .location.linkage_name = inner,
				   .module = catalog_module_path(catalog, allocator->module),
				   .has_aliases = true,
				   .is_runtime = true,
				   .is_allocator = true };
	if (inner)
		g_array_append_val(entries, own);
	own.bare_name = inner;
	own.location =
		(struct location){ .function = allocator->name, .linkage_name = allocator->symbol };
	g_array_append_val(entries, own);
	for (uint32_t i = 0; i < site->depth; i++)
		add_frame(suppressor, catalog_symbolize(catalog, site->frames[i]));
	return (struct rule_stack){ (const void *)entries->data, entries->len, inner != NULL,
				    .caller_only =
					    allocator->kind == KIND_FREE && site->depth == 1 };
}

// Valgrind has routines of its own, and may know one by another name.
static const char *routine_alias(const char *routine)
{
	static const char *const aliases[][2] = {
		{ "memcpy", "memmove" },
		{ "memcmp", "bcmp" },
		{ "strchr", "index" },
		{ "strrchr", "rindex" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
		if (strcmp(routine, aliases[i][0]) == 0)
			return aliases[i][1];
	}
	return routine;
}

// A routine takes the place of the allocator. The result lasts until the next call.
static struct rule_stack expand_access(struct suppressor *suppressor, const struct misuse *access)
{
	GArray *entries = g_array_set_size(suppressor->entries, 0);
	if (access->routine && !access->is_system_call) {
		struct stack_entry routine = {
			.location = { .function = access->routine,
				      .linkage_name = routine_alias(access->routine) },
			.bare_name = access->routine,
			.has_aliases = true,
			.is_runtime = true,
			.is_allocator = true,
		};
		g_array_append_val(entries, routine);
	}
	for (uint32_t i = 0; i < access->call->depth; i++)
		add_frame(suppressor,
			  catalog_symbolize(suppressor->catalog, access->call->frames[i]));
	return (struct rule_stack){ (const void *)entries->data, .count = entries->len };
}

// This holds the search for the rules that cover some findings at one stack.
struct rule_search {
	struct rule_stack stack;
	unsigned findings;
	bool by_allocation; // The stack is where a misused block was allocated.
	unsigned covered;
	const struct misuse *access; // Or NULL.
};

// The size of a routine's accesses is that of Valgrind's own version, and an instruction's may
// change with the build.
static bool fits_access(const struct suppression_rule *rule, const struct misuse *access)
{
	if (rule->system_call) {
		size_t length = strcspn(rule->system_call, "(");
		return access->is_system_call && strlen(access->routine) == length &&
		       strncmp(rule->system_call, access->routine, length) == 0;
	}
	return !rule->access_size ||
	       (!access->is_system_call &&
		(access->routine || rule->any_build || rule->access_size == access->access_size));
}

// `used` may be NULL. A rule that adds nothing is still tried until it has once been used.
static void try_rules(struct rule_search *search, const struct suppressions *suppressions,
		      const GArray *indexes, bool *used)
{
	for (guint i = 0; indexes && i < indexes->len; i++) {
		guint index = g_array_index(indexes, guint, i);
		const struct suppression_rule *rule = rule_at(suppressions, index);
		unsigned sought =
			search->findings & (used && !used[index] ? ~0U : ~search->covered);
		if (!(rule->covers & sought) || (search->by_allocation && !rule->by_allocation) ||
		    (search->access && !fits_access(rule, search->access)) ||
		    !rule_matches(suppressions, rule, &search->stack))
			continue;
		search->covered |= rule->covers & search->findings;
		if (used)
			used[index] = true;
	}
}

static void try_all(struct rule_search *search, const struct suppressions *suppressions, bool *used)
{
	if (!suppressions)
		return;
	try_rules(search, suppressions, suppressions->unindexed, used);
	// A rule may be indexed by a function that is beyond the end of a stack that was cut, or
	// by a routine's other name.
	if (search->stack.caller_only || (search->access && search->access->routine)) {
		GHashTableIter lists;
		g_hash_table_iter_init(&lists, suppressions->by_function);
		for (void *list; g_hash_table_iter_next(&lists, NULL, &list);)
			try_rules(search, suppressions, list, used);
		return;
	}
	for (guint i = 0; i < search->stack.count; i++) {
		const struct stack_entry *entry = &search->stack.entries[i];
		const char *name =
			entry->is_allocator ? entry->location.function : entry->bare_name;
		if (name)
			try_rules(search, suppressions,
				  g_hash_table_lookup(suppressions->by_function, name), used);
	}
}

static unsigned run_search(struct suppressor *suppressor, struct rule_search search)
{
	try_all(&search, suppressor->given, suppressor->used);
	try_all(&search, suppressor->embedded, NULL);
	return search.covered;
}

static unsigned match(struct suppressor *suppressor, const struct site_info *site,
		      unsigned findings, bool by_allocation)
{
	if (!findings || !site || (!suppressor->given && !suppressor->embedded))
		return 0;
	return run_search(suppressor,
			  (struct rule_search){ expand_stack(suppressor, site), findings,
						.by_allocation = by_allocation });
}

unsigned suppressor_match_leaks(struct suppressor *suppressor, const struct site_info *site,
				unsigned kinds)
{
	return match(suppressor, site, kinds, false);
}

bool suppressor_match_misuse(struct suppressor *suppressor, const struct misuse *misuse)
{
	unsigned finding = MISUSE_BIT(misuse->kind);
	unsigned by_call = 0;
	if (!misuse_is_access(misuse))
		by_call = match(suppressor, misuse->call, finding, false);
	else if (suppressor->given || suppressor->embedded)
		by_call = run_search(suppressor,
				     (struct rule_search){ expand_access(suppressor, misuse),
							   finding, .access = misuse });
	return by_call | match(suppressor, misuse->allocation, finding, true);
}

GArray *suppressor_unused(const struct suppressor *suppressor, bool leaks_checked)
{
	GArray *unused = g_array_new(FALSE, FALSE, sizeof(struct suppression_origin));
	for (guint i = 0; suppressor->given && i < suppressor->given->rules->len; i++) {
		const struct suppression_rule *rule = rule_at(suppressor->given, i);
		if (!suppressor->used[i] && rule->covers != ALL_ACCESSES &&
		    (leaks_checked || rule->covers & ALL_MISUSE))
			g_array_append_val(unused, rule->origin);
	}
	return unused;
}
