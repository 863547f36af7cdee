// Matches a module's symbols against the allocators' descriptions and the --allocator options.
#include "tracer/supervisor/survey/survey.h"

#include "tracer/allocators/descriptions.h"
#include "tracer/allocators/libraries.h"
#include "tracer/base/for_each.h"
#include "tracer/protocol/tracing_options.h"
#include "tracer/supervisor/survey/unseen_entries.h"
#include "unwind/demangle.h"
#include "unwind/unwind_rule.h"

enum { MAX_CONSTRUCTORS = 8 };

struct surveyor {
	const struct module *module;
	struct survey *survey;
	const GArray *custom;
	GArray *starts; // Of all functions.
	bool is_loader;
	bool is_allocator_library;
	// The module's allocator, or NULL. Beside libc's in a static program, the other one.
	const struct allocator_description *allocator;
};

// Returns the name without a C++ function's parameters.
static char *plain_name(const char *symbol)
{
	char *name = demangle(symbol);
	name[strcspn(name, "(")] = '\0';
	return name;
}

static uint32_t custom_index(const GArray *custom, const char *symbol)
{
	for (uint32_t i = 0; i < custom->len; i++) {
		const char *wanted = g_array_index(custom, struct custom_allocator, i).name;
		const char *colon = strrchr(wanted, ':');
		if (g_str_equal(symbol, wanted))
			return i;
		// A compiler's clone, such as f.part.0, may take other arguments.
		if (symbol[0] != '_' || strchr(symbol, '.') ||
		    !strstr(symbol, colon ? colon + 1 : wanted))
			continue;
		g_autofree char *name = plain_name(symbol);
		if (g_str_equal(name, wanted))
			return i;
	}
	return NO_ID;
}

static void add_site(struct survey *survey, struct hook_site site)
{
	FOR_EACH_ELEMENT (struct hook_site, other, survey->sites) {
		if (other->hook.address != site.hook.address)
			continue;
		bool serves_several = other->hook.family != site.hook.family;
		uint32_t custom = MIN(other->custom, site.custom);
		if (site.rank < other->rank)
			*other = site;
		other->custom = custom;
		if (serves_several)
			other->hook.family = FAMILY_ANY;
		return;
	}
	g_array_append_val(survey->sites, site);
}

static void note_landmark(struct surveyor *surveyor, const struct symbol *symbol)
{
	static const char *const sanitizers[] = { "__asan_init", "__lsan_init", "__tsan_init",
						  "__msan_init", NULL };
	struct survey *survey = surveyor->survey;
	if (g_str_equal(symbol->name, "exit"))
		survey->exit = (struct range){ symbol->offset, symbol->offset + symbol->size };
	if (symbol->name[0] != '_')
		return;
	survey->has_sanitizer |=
		symbol->name[1] == '_' && g_strv_contains(sanitizers, symbol->name);
}

static void note_allocator(struct surveyor *surveyor, const struct allocator_description *allocator)
{
	surveyor->survey->is_glibc |= allocator == &glibc_description;
	if (!surveyor->allocator || surveyor->allocator == &glibc_description ||
	    surveyor->allocator == &musl_description)
		surveyor->allocator = allocator;
}

static const struct entry_point *entry_point_of(const struct surveyor *surveyor,
						const struct known_symbol *known)
{
	const char *const *required = known->allocator->required_constants;
	for (; required && *required; required++) {
		if (!module_has_constant(surveyor->module, *required))
			return NULL;
	}
	return known->entry_point;
}

static void visit(const struct symbol *symbol, void *context)
{
	struct surveyor *surveyor = context;
	g_array_append_val(surveyor->starts, symbol->offset);
	note_landmark(surveyor, symbol);
	const struct known_symbol *known = known_symbol(symbol->name);
	const struct entry_point *row = known ? entry_point_of(surveyor, known) : NULL;
	if (known && known->is_landmark)
		note_allocator(surveyor, known->allocator);
	struct hook_site site = { .hook.address = symbol->offset,
				  .size = symbol->size,
				  .symbol = symbol->name,
				  .custom = custom_index(surveyor->custom, symbol->name) };
	// A static function of such a name is no wrapper of a system call.
	if (row && row->role == ROLE_RESTRICTS && !symbol->global)
		row = NULL;
	// The loader's own malloc serves only until the real one is ready.
	if (row && (row->role == ROLE_LOADER || !surveyor->is_loader)) {
		site.hook = (struct hook){ symbol->offset, NO_ID,     row->role,
					   row->kind,	   row->form, .family = row->family };
		site.rank = known->rank;
		surveyor->survey->defines_malloc |=
			row->role == ROLE_ALLOCATOR && row->kind == KIND_CALLOC;
	} else if (site.custom != NO_ID) {
		site.hook.kind =
			g_array_index(surveyor->custom, struct custom_allocator, site.custom).kind;
		site.hook.family = FAMILY_POOL;
		site.rank = SIZE_MAX;
	} else {
		return;
	}
	add_site(surveyor->survey, site);
}

// A stripped library does not name its constructor. Of the others, the compiler's has no CFI.
static void add_constructors(struct surveyor *surveyor, struct module *module)
{
	uint64_t offset;
	for (size_t i = 0; i < MAX_CONSTRUCTORS && (offset = module_constructor(module, i)); i++) {
		if (module_has_cfi(module, offset))
			visit(&(struct symbol){ .name = surveyor->allocator->constructor,
						.offset = offset },
			      surveyor);
	}
}

// Beside glibc, a function with a name like valloc may be the program's own, and return anything.
static enum block_contents contents_of(const struct surveyor *surveyor,
				       const struct hook_site *site)
{
	const struct allocator_description *allocator = surveyor->allocator;
	bool is_malloc = g_str_equal(site->symbol, "malloc");
	if (site->hook.family == FAMILY_POOL || form_fills_block(site->hook.form))
		return CONTENTS_UNKNOWN;
	if (site->hook.form & FORM_CARVES)
		return CONTENTS_STALE;
	if (!allocator || !allocator->has_chunk_headers)
		return allocator || is_malloc ? CONTENTS_STALE : CONTENTS_UNKNOWN;
	return surveyor->survey->is_runtime || is_malloc || g_str_equal(site->symbol, "realloc")
		       ? CONTENTS_STALE_CHUNK
		       : CONTENTS_UNKNOWN;
}

static void finish_site(const struct surveyor *surveyor, struct hook_site *site, bool is_library)
{
	site->name = plain_name(site->symbol);
	site->hook.contents = contents_of(surveyor, site);
	site->room = UINT64_MAX;
	for (size_t i = 0; i < surveyor->starts->len; i++) {
		uint64_t distance =
			g_array_index(surveyor->starts, uint64_t, i) - site->hook.address;
		if (distance && distance < site->room)
			site->room = distance;
	}
	// A program's own operators may be inlined on one side only, leaving a bare malloc or free.
	if (!is_library &&
	    (site->hook.family == FAMILY_NEW || site->hook.family == FAMILY_NEW_ARRAY))
		site->hook.family = FAMILY_ANY;
}

// The tables are static data, or are mapped in a constructor, and the names have been stripped.
static bool has_unknown_tables(const struct surveyor *surveyor, const struct module *module)
{
	if (!surveyor->survey->defines_malloc || surveyor->survey->is_glibc ||
	    surveyor->is_allocator_library)
		return false;
	if (surveyor->allocator)
		return surveyor->allocator->has_static_tables &&
		       !(surveyor->allocator->data_prefixes &&
			 module_has_section(module, ".symtab"));
	FOR_EACH_DESCRIPTION (allocator) {
		if (allocator->constructor && module_has_constant(module, allocator->constant))
			return true;
	}
	return false;
}

static const char *find_inlined_allocator(const struct surveyor *surveyor)
{
	if (!surveyor->survey->defines_malloc || surveyor->survey->is_runtime ||
	    surveyor->allocator)
		return NULL;
	FOR_EACH_DESCRIPTION (allocator) {
		if (allocator->is_inlined &&
		    module_has_constant(surveyor->module, allocator->constant))
			return allocator->name;
	}
	return NULL;
}

void survey_module(struct module *module, const GArray *custom, struct survey *ret)
{
	const char *soname = module_soname(module);
	g_autoptr(GArray) starts = g_array_new(false, false, sizeof(uint64_t));
	struct surveyor surveyor = { module,
				     ret,
				     custom,
				     starts,
				     .is_loader = is_loader_library(soname),
				     .allocator = allocator_of_library(soname) };
	surveyor.is_allocator_library = surveyor.allocator != NULL;
	*ret = (struct survey){
		.sites = g_array_new(false, false, sizeof(struct hook_site)),
		.is_runtime = is_system_library(soname),
		.has_rseq = module_has_section(module, "__rseq_cs"),
		.is_go = module_has_section(module, ".go.buildinfo") ||
			 module_has_section(module, ".note.go.buildid"),
	};
	// A library exports its allocator; a program's may be named only in its debug file.
	module_each_function(module, !*soname || (custom->len && !ret->is_runtime), visit,
			     &surveyor);
	if (surveyor.is_allocator_library && surveyor.allocator->constructor)
		add_constructors(&surveyor, module);
	ret->has_unknown_tables = has_unknown_tables(&surveyor, module);
	for (size_t i = 0; i < ret->sites->len; i++)
		finish_site(&surveyor, &g_array_index(ret->sites, struct hook_site, i), *soname);
	ret->allocator = surveyor.allocator;
	ret->inlined_allocator = find_inlined_allocator(&surveyor);
	ret->unseen_entries = find_unseen_entries(module, ret, surveyor.allocator);
}
