// A described allocator's unseen entries are its public functions that the description lacks. Any
// other allocator's are found by their code: they change the variables that its malloc changes.
// Either counts only if the program can reach it without passing a breakpoint.
#include "tracer/supervisor/survey/unseen_entries.h"

#include <fnmatch.h>

#include "tracer/base/for_each.h"
#include "tracer/base/text.h"
#include "tracer/supervisor/survey/code_graph.h"
#include "unwind/module_contents.h"

// malloc's state is in the functions that it reaches within this many calls.
enum { CORE_DEPTH = 3 };

struct entry_search {
	struct module *module;
	const struct survey *survey;
	const struct allocator_description *allocator;
	bool is_library;
	struct map hooked; // By offset.
	GArray *undescribed; // The offsets of the public functions that the description lacks.
	struct code_graph *graph;
	GHashTable *core; // The functions of malloc.
	GHashTable *core_imports;
	struct map state; // Their variables, each with all their uses of it.
	bool passes_calls_on;
	GArray *found;
};

static bool matches_any(const char *name, const char *const *patterns)
{
	for (; name && patterns && *patterns; patterns++) {
		if (!fnmatch(*patterns, name, 0))
			return true;
	}
	return false;
}

static bool is_harmless(const struct entry_search *search, const char *name)
{
	return matches_any(name, (search->allocator ?: &standard_description)->harmless);
}

static void note_public_function(const struct symbol *symbol, void *context)
{
	struct entry_search *search = context;
	if (symbol->global && matches_any(symbol->name, search->allocator->interface) &&
	    !map_find(&search->hooked, symbol->offset) && !is_harmless(search, symbol->name) &&
	    !strchr(symbol->name, '.'))
		g_array_append_val(search->undescribed, symbol->offset);
}

static void note_import(struct entry_search *search, const char *name)
{
	const struct known_symbol *known = known_symbol(name);
	g_hash_table_add(search->core_imports, (void *)name);
	search->passes_calls_on |=
		g_str_has_suffix(name, "malloc") ||
		(known && known->entry_point && known->entry_point->role == ROLE_ALLOCATOR);
}

static void add_to_core(struct entry_search *search, struct function *function, unsigned depth)
{
	if (!function || !g_hash_table_add(search->core, function))
		return;
	for (struct map_cursor each = { 0 }; map_next(&function->variables, &each);)
		*map_insert(&search->state, each.key) |= each.value;
	for (guint i = 0; i < function->imports->len; i++)
		note_import(search, function->imports->pdata[i]);
	search->passes_calls_on |=
		function->calls_pointer && module_imports(search->module, "dlsym");
	// In a static program, the global functions that an allocator calls are mostly libc's.
	bool holds_libc = search->survey->exit.end != 0;
	for (guint i = 0; depth < CORE_DEPTH && i < function->callees->len; i++) {
		struct function *callee = code_graph_function(
			search->graph, g_array_index(function->callees, uint64_t, i));
		if (callee && holds_libc && callee->name && callee->is_global)
			note_import(search, callee->name);
		else if (callee)
			add_to_core(search, callee, depth + 1);
	}
}

static bool calls_core(struct entry_search *search, const struct function *function)
{
	for (guint i = 0; i < function->callees->len; i++) {
		struct function *callee = code_graph_function(
			search->graph, g_array_index(function->callees, uint64_t, i));
		if (g_hash_table_contains(search->core, callee) && callee->writes_memory &&
		    !map_find(&search->hooked, callee->start))
			return true;
	}
	return false;
}

// Returns whether it calls nothing that malloc does not.
static bool keeps_to_core(struct entry_search *search, const struct function *function)
{
	for (guint i = 0; i < function->imports->len; i++) {
		if (!g_hash_table_contains(search->core_imports, function->imports->pdata[i]))
			return false;
	}
	return !function->callees->len;
}

// A function that only stores to a variable may merely set it up. Much of a program may take the
// address of its heap and write elsewhere, but an allocator's library has no other business.
static bool changes_state(struct entry_search *search, const struct function *function)
{
	const uint64_t update = USE_LOAD | USE_STORE;
	bool takes_address = false;
	for (struct map_cursor each = { 0 }; map_next(&function->variables, &each);) {
		const uint64_t *uses = map_find(&search->state, each.key);
		uint64_t shared = uses ? *uses & each.value : 0;
		if ((shared & update) == update)
			return true;
		// A variable that malloc never sets may point to its state.
		takes_address |=
			shared & USE_ADDRESS || (shared & USE_LOAD && !(*uses & USE_STORE));
	}
	bool is_core = g_hash_table_contains(search->core, function);
	if (search->is_library && function->writes_memory && (takes_address || is_core))
		return true;
	return takes_address && (calls_core(search, function) ||
				 (function->writes_memory && keeps_to_core(search, function)));
}

static void add_entry(struct entry_search *search, const struct function *function)
{
	struct unseen_entry entry = {
		function->name ? g_strdup(function->name)
			       : g_strdup_printf("the function at %#" G_GINT64_MODIFIER "x",
						 function->start),
		search->is_library,
	};
	search->found = search->found ?: g_array_new(FALSE, FALSE, sizeof(entry));
	g_array_append_val(search->found, entry);
}

static bool is_seen(const struct entry_search *search, const struct function *function)
{
	return map_find(&search->hooked, function->start) || is_harmless(search, function->name);
}

// An allocator's own code calls its public functions from inside those that are hooked.
static bool is_allocators_own(const struct entry_search *search, const struct function *function)
{
	const struct allocator_description *allocator = search->allocator;
	return allocator && (matches_any(function->name, allocator->interface) ||
			     (allocator->data_prefixes &&
			      text_starts_with_any(function->name, allocator->data_prefixes)));
}

// Follows the callers of `first` as far as they have no breakpoint. A library's exports among them
// are its entries; in a program, `first` is one if they lead to main or to a pointer in data.
static void follow_callers(struct entry_search *search, struct function *first, GHashTable *visited)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	if (!is_seen(search, first) && g_hash_table_add(visited, first))
		g_ptr_array_add(pending, first);
	FOR_EACH (struct function *, function, pending) {
		if (search->is_library && function->is_global)
			add_entry(search, function);
		// Only the entry point of a program has neither a caller nor a pointer to it, and
		// the ELF header holds that.
		if (!search->is_library &&
		    (!g_strcmp0(function->name, "main") ||
		     (!function->callers->len &&
		      module_holds_address(search->module, function->start)))) {
			add_entry(search, first);
			return;
		}
		FOR_EACH (struct function *, caller, function->callers) {
			if (!is_seen(search, caller) && !is_allocators_own(search, caller) &&
			    g_hash_table_add(visited, caller))
				g_ptr_array_add(pending, caller);
		}
	}
}

static void search_described(struct entry_search *search, GHashTable *visited)
{
	module_each_function(search->module, !search->is_library, note_public_function, search);
	if (!search->undescribed->len)
		return;
	search->graph = code_graph_new(search->module);
	if (!search->is_library)
		code_graph_find_callers(search->graph,
					g_array_index(search->undescribed, uint64_t, 0));
	for (guint i = 0; i < search->undescribed->len; i++) {
		struct function *function = code_graph_function(
			search->graph, g_array_index(search->undescribed, uint64_t, i));
		if (function)
			follow_callers(search, function, visited);
	}
}

static void search_by_code(struct entry_search *search, uint64_t malloc_offset, GHashTable *visited)
{
	search->graph = code_graph_new(search->module);
	add_to_core(search, code_graph_function(search->graph, malloc_offset), 0);
	// A wrapper has no blocks of its own, and the allocator beneath it is hooked.
	if (search->passes_calls_on || !search->state.count)
		return;
	const GPtrArray *all = code_graph_find_callers(search->graph, malloc_offset);
	for (guint i = 0; i < all->len; i++) {
		if (changes_state(search, all->pdata[i]))
			follow_callers(search, all->pdata[i], visited);
	}
}

// Searches by the description, or if there is none by the code of the function at `offset`.
static GArray *search_module(struct module *module, const struct survey *survey,
			     const struct allocator_description *allocator, uint64_t offset)
{
	struct entry_search search = { module,
				       survey,
				       allocator,
				       .is_library = !module_is_program(module),
				       .undescribed = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
				       .core = g_hash_table_new(NULL, NULL),
				       .core_imports = g_hash_table_new(g_str_hash, g_str_equal) };
	for (guint i = 0; i < survey->sites->len; i++)
		map_insert(&search.hooked,
			   g_array_index(survey->sites, struct hook_site, i).hook.address);
	g_autoptr(GHashTable) visited = g_hash_table_new(NULL, NULL);
	if (allocator)
		search_described(&search, visited);
	else
		search_by_code(&search, offset, visited);
	g_clear_pointer(&search.graph, code_graph_free);
	g_array_unref(search.undescribed);
	g_hash_table_unref(search.core);
	g_hash_table_unref(search.core_imports);
	map_clear(&search.hooked);
	map_clear(&search.state);
	return search.found;
}

GArray *find_unseen_entries(struct module *module, const struct survey *survey,
			    const struct allocator_description *allocator)
{
	if (!survey->sites->len || survey->is_runtime)
		return NULL;
	GArray *found =
		allocator && allocator->interface ? search_module(module, survey, allocator, 0)
						  : NULL;
	for (guint i = 0; !found && i < survey->sites->len; i++) {
		const struct hook_site *site = &g_array_index(survey->sites, struct hook_site, i);
		bool is_pool = site->hook.family == FAMILY_POOL && site->hook.kind == KIND_MALLOC;
		if (is_pool || (!allocator && g_str_equal(site->symbol, "malloc")))
			found = search_module(module, survey, NULL, site->hook.address);
	}
	return found;
}

bool uses_unseen_entry(struct module *user, const struct unseen_entry *entry)
{
	return module_imports(user, entry->name) ||
	       (module_imports(user, "dlsym") && module_has_constant(user, entry->name));
}
