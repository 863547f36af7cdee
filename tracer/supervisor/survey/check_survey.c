// Finds a module's string routines, and decides what each function of its allocator must do for
// --check-accesses.
#include "tracer/supervisor/survey/check_survey.h"

#include "disasm/emit.h"
#include "tracer/allocators/descriptions.h"
#include "tracer/allocators/libraries.h"
#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "tracer/supervisor/survey/unseen_entries.h"
#include "unwind/unwind_rule.h"

enum { MAX_RESOLVER_SIZE = 1024 };

struct check_surveyor {
	struct module *module;
	const struct survey *survey;
	struct decoder *decoder;
	const struct allocator_description *allocator; // NULL unless its blocks can be checked.
	GHashTable *routine_numbers; // From a name to its index, plus one.
	struct map own_entries; // The functions that have a name other than a C++ operator's.
	struct check_survey *result;
};

static bool matches_any(const char *name, const char *const *patterns)
{
	for (; patterns && *patterns; patterns++) {
		if (g_pattern_match_simple(*patterns, name))
			return true;
	}
	return false;
}

static void add_routine(struct check_surveyor *surveyor, uint64_t offset, uint64_t size,
			uint64_t number)
{
	struct code_checks *code = &surveyor->result->code;
	uint64_t *known = map_insert(&code->routines, offset);
	*known = *known ? MIN(*known, number) : number;
	ranges_add(code->unprobed, offset,
		   size ? offset + size : module_function_bounds(surveyor->module, offset).end);
}

// A stripped library does not name the versions of a routine, but its resolver has their addresses.
static void add_versions(struct check_surveyor *surveyor, const struct symbol *resolver,
			 uint64_t number)
{
	uint8_t bytes[MAX_RESOLVER_SIZE];
	size_t size = module_read(surveyor->module, resolver->offset, bytes,
				  MIN(resolver->size, sizeof(bytes)));
	struct insn insn;
	for (size_t at = 0; at < size && decode(surveyor->decoder, bytes + at, size - at,
						resolver->offset + at, &insn);
	     at += insn.length) {
		uint64_t version = insn.memory[0].displacement;
		if (insn.special == SPECIAL_LEA && insn.memory[0].base == GPR_RIP_RELATIVE &&
		    module_code_end(surveyor->module, version) &&
		    module_has_cfi(surveyor->module, version))
			add_routine(surveyor, version, 0, number);
	}
}

static const struct hook_site *site_at(const struct survey *survey, uint64_t offset)
{
	FOR_EACH_ELEMENT (const struct hook_site, site, survey->sites) {
		if (site->hook.address == offset)
			return site;
	}
	return NULL;
}

static void add_helper(struct check_surveyor *surveyor, const struct symbol *symbol)
{
	const struct allocator_description *allocator = surveyor->allocator;
	struct guarded_function function = { symbol->offset, .needs_hook = true };
	if (g_str_has_suffix(symbol->name, "malloc_usable_size") ||
	    matches_any(symbol->name, allocator->usable_sizes))
		function.guard.action = GUARD_USABLE_SIZE;
	else if (matches_any(symbol->name, allocator->good_sizes))
		function.guard.action = GUARD_GOOD_SIZE;
	else if (!matches_any(symbol->name, allocator->heap_walkers))
		return;
	if (!site_at(surveyor->survey, symbol->offset))
		g_array_append_val(surveyor->result->functions, function);
}

// A static glibc may keep only the inner name of a routine, or those of its versions, such as
// __strlen_avx2. Returns the routine's index plus one, or 0.
static uint64_t routine_number(GHashTable *numbers, const char *symbol)
{
	static const char *const versions[] = { "_sse", "_ssse3", "_avx", "_evex", "_erms" };
	void *number = g_hash_table_lookup(numbers, symbol);
	if (number || symbol[0] != '_' || symbol[1] != '_')
		return GPOINTER_TO_SIZE(number);
	size_t length = strlen(symbol);
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
		const char *version = strstr(symbol + 2, versions[i]);
		length = version ? MIN(length, (size_t)(version - symbol)) : length;
	}
	g_autofree char *name = g_strndup(symbol, length);
	return GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, name)
					?: g_hash_table_lookup(numbers, name + 2));
}

static void visit_function(const struct symbol *symbol, void *context)
{
	struct check_surveyor *surveyor = context;
	uint64_t number = routine_number(surveyor->routine_numbers, symbol->name);
	if (number && symbol->is_resolver)
		add_versions(surveyor, symbol, number);
	else if (number && symbol->size && (symbol->global || symbol->name[0] == '_'))
		add_routine(surveyor, symbol->offset, symbol->size, number);
	if (!surveyor->allocator || symbol->is_resolver)
		return;
	add_helper(surveyor, symbol);
	if (!g_str_has_prefix(symbol->name, "_Z") && known_symbol(symbol->name))
		map_insert(&surveyor->own_entries, symbol->offset);
}

// Of the functions PREFIX + `name`, returns the one with the longest prefix that `site` has too.
static uint64_t partner_of(const struct survey *survey, const struct hook_site *site,
			   const char *name)
{
	uint64_t best = 0;
	size_t best_length = 0;
	FOR_EACH_ELEMENT (const struct hook_site, other, survey->sites) {
		size_t length = strlen(other->symbol) - strlen(name);
		if (g_str_has_suffix(other->symbol, name) && other->custom == NO_ID &&
		    (!length || other->symbol[length - 1] == '_') && !other->hook.form &&
		    strncmp(other->symbol, site->symbol, length) == 0 && length >= best_length) {
			best = other->hook.address;
			best_length = length;
		}
	}
	return best;
}

static enum guard_action action_of(const struct hook_site *site)
{
	if (site->hook.kind == KIND_ARENA)
		return GUARD_PLAIN;
	if (g_str_has_suffix(site->symbol, "_expand"))
		return GUARD_EXPAND;
	// These also tell their caller of the padding.
	if (site->hook.kind != KIND_FREE &&
	    matches_any(site->symbol, (const char *[]){ "*_with_usize", "mi_u*", NULL }))
		return GUARD_UNPADDED;
	switch (site->hook.form & FORM_MASK) {
	case FORM_IN_PLACE:
		return GUARD_USABLE_SIZE;
	case FORM_STRING:
		return g_str_has_suffix(site->symbol, "ndup") ? GUARD_STRING_N : GUARD_STRING;
	case FORM_WIDE_STRING:
	case FORM_STRING_OR_BUFFER:
	case FORM_STRING_BY_REFERENCE:
	case FORM_BY_REFERENCE:
		return GUARD_UNPADDED;
	default:
		return g_str_has_suffix(site->symbol, "pvalloc") ? GUARD_PAGES : GUARD_PLAIN;
	}
}

static bool is_sized_free(const struct hook_site *site)
{
	static const char *const names[] = { "_ZdlPvm*", "_ZdaPvm*", "*sdallocx", "*_sized*",
					     NULL };
	return site->hook.kind == KIND_FREE && matches_any(site->symbol, names);
}

// An operator in a program may be the program's own, and a C library's reallocarray() calls the
// realloc of whichever allocator is in use.
static bool is_allocators_own(const struct check_surveyor *surveyor, const struct hook_site *site)
{
	bool is_library = allocator_of_library(module_soname(surveyor->module));
	if (site->hook.role != ROLE_ALLOCATOR || site->hook.family == FAMILY_POOL ||
	    site->hook.form & FORM_CARVES)
		return false;
	if (is_library)
		return true;
	return map_find(&surveyor->own_entries, site->hook.address) &&
	       !g_str_equal(site->symbol, "reallocarray") && !g_str_equal(site->symbol, "reallocf");
}

// Returns an obstacle, or NULL.
static const char *add_guard(struct check_surveyor *surveyor, const struct hook_site *site)
{
	const struct allocator_description *allocator = surveyor->allocator;
	const struct known_symbol *known = known_symbol(site->symbol);
	bool trusts_size = allocator->trusts_sizes && is_sized_free(site);
	if (known && known->allocator->required_constants && !(site->hook.form & FORM_CARVES))
		return "its allocator is inlined into it";
	if (!is_allocators_own(surveyor, site))
		return trusts_size
			       ? "its allocator is linked in, with a sized operator delete that "
				 "padding would mislead; link it as a shared library"
			       : NULL;
	struct guarded_function function = {
		site->hook.address,
		{ partner_of(surveyor->survey, site, "malloc"),
		  partner_of(surveyor->survey, site, "free"), action_of(site),
		  allocator->unowned_front, !allocator->resizes_to_empty },
		// One that is shorter than a jump can only be a jump to the plain function.
		.is_sized_free = trusts_size && site->size >= JUMP_SIZE,
	};
	if (!function.guard.malloc && function.guard.action >= GUARD_STRING &&
	    function.guard.action <= GUARD_STRING_N)
		function.guard.action = GUARD_UNPADDED;
	// A program that never frees may have been linked without the function.
	if (!function.guard.free &&
	    (site->hook.kind == KIND_FREE || site->hook.kind == KIND_REALLOC ||
	     site->hook.kind == KIND_REALLOCARRAY))
		return "its allocator has no plain free()";
	g_array_append_val(surveyor->result->functions, function);
	return NULL;
}

static const char *add_guards(struct check_surveyor *surveyor)
{
	const struct survey *survey = surveyor->survey;
	if (!surveyor->allocator)
		return survey->defines_malloc
			       ? "only glibc, musl, jemalloc, tcmalloc and mimalloc are known well "
				 "enough to pad their blocks"
			       : NULL;
	for (guint i = 0; survey->unseen_entries && i < survey->unseen_entries->len; i++) {
		if (!g_array_index(survey->unseen_entries, struct unseen_entry, i).is_export)
			return "some ways into its allocator have no breakpoint";
	}
	const char *obstacle = NULL;
	FOR_EACH_ELEMENT (const struct hook_site, site, survey->sites)
		obstacle = obstacle ?: add_guard(surveyor, site);
	return obstacle;
}

// musl's library is its loader too, and is stripped of its landmark.
static const struct allocator_description *checkable_allocator(const struct module *module,
							       const struct survey *survey)
{
	const struct allocator_description *allocator = survey->allocator;
	if (!allocator && survey->defines_malloc && module_has_constant(module, "musl libc ("))
		allocator = &musl_description;
	return allocator && allocator->unowned_front ? allocator : NULL;
}

struct check_survey *survey_for_checks(struct module *module, const struct survey *survey,
				       struct decoder *decoder)
{
	const char *soname = module_soname(module);
	struct check_survey *result = g_new(struct check_survey, 1);
	*result = (struct check_survey){
		.code = { .unprobed = ranges_new(),
			  .skips_loads = is_loader_library(soname),
			  .is_libc = survey->defines_malloc && *soname },
		.functions = g_array_new(false, false, sizeof(struct guarded_function)),
	};
	g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < ROUTINE_COUNT; i++)
		g_hash_table_insert(numbers, (void *)routines[i].name, GSIZE_TO_POINTER(i + 1));
	struct check_surveyor surveyor = { module,  survey,
					   decoder, checkable_allocator(module, survey),
					   numbers, .result = result };
	module_each_function_or_resolver(module, !*soname, visit_function, &surveyor);
	if (allocator_of_library(soname))
		ranges_add(result->code.unprobed, 0, UINT64_MAX);
	ranges_normalize(result->code.unprobed);
	result->obstacle = add_guards(&surveyor);
	if (result->obstacle)
		g_array_set_size(result->functions, 0);
	map_clear(&surveyor.own_entries);
	return result;
}
