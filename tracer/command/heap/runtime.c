// Applies the descriptions of tracer/allocators/ to the modules and sites of a trace.
#include "tracer/command/heap/runtime.h"

#include "tracer/allocators/libraries.h"
#include "tracer/base/for_each.h"
#include "tracer/base/range.h"

// In a static program, the runtime's frames are known only by these names.
enum { STATIC_FRAMES_SEARCHED = 4 };

static bool is_loader(const struct catalog *catalog, uint32_t module)
{
	return is_loader_library(catalog_module_name(catalog, module));
}

bool runtime_is_system_module(const struct catalog *catalog, uint32_t module)
{
	return is_system_library(catalog_module_name(catalog, module));
}

bool runtime_is_allocator_module(const struct catalog *catalog, uint32_t module)
{
	return allocator_of_library(catalog_module_name(catalog, module)) != NULL;
}

// Returns the caller, if it is in the allocator's own module.
static const struct frame_info *internal_caller(const struct catalog *catalog,
						const struct site_info *site)
{
	const struct frame_info *caller =
		site->depth ? catalog_frame(catalog, site->frames[0]) : NULL;
	uint32_t module = catalog_allocator(catalog, site->allocator)->module;
	return caller && module != NO_ID && caller->module == module ? caller : NULL;
}

bool runtime_flushes_cache(struct catalog *catalog, const struct site_info *site)
{
	const struct frame_info *caller = internal_caller(catalog, site);
	if (!caller)
		return false;
	if (is_glibc_library(catalog_module_name(catalog, caller->module)))
		return true;
	caller = catalog_symbolize(catalog, caller->id);
	return is_cache_flusher(caller->locations[caller->location_count - 1].function);
}

struct runtime_function {
	struct range offsets;
	enum site_role role;
};

struct runtime_sites {
	const struct catalog *catalog;
	GHashTable *functions; // From a struct module to a GArray of struct runtime_function.
};

struct runtime_sites *runtime_sites_new(const struct catalog *catalog)
{
	struct runtime_sites *sites = g_new(struct runtime_sites, 1);
	sites->catalog = catalog;
	sites->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	return sites;
}

void runtime_sites_free(struct runtime_sites *sites)
{
	g_hash_table_unref(sites->functions);
	g_free(sites);
}

static void note_function(const struct symbol *symbol, void *context)
{
	struct runtime_function function = { { symbol->offset, symbol->offset + symbol->size },
					     role_of_function(symbol->name) };
	if (function.role != ROLE_ORDINARY)
		g_array_append_val((GArray *)context, function);
}

static enum site_role role_by_function(struct runtime_sites *sites, const struct frame_info *frame)
{
	struct module *file = catalog_module(sites->catalog, frame->module)->file;
	if (!file && frame->location_count)
		return role_of_function(frame->locations[frame->location_count - 1].function);
	if (!file)
		return ROLE_ORDINARY;
	GArray *functions = g_hash_table_lookup(sites->functions, file);
	if (!functions) {
		functions = g_array_new(FALSE, FALSE, sizeof(struct runtime_function));
		// A trace names frames from debug files too, and must give the same roles.
		module_each_function(file, true, note_function, functions);
		g_hash_table_insert(sites->functions, file, functions);
	}
	FOR_EACH_ELEMENT (const struct runtime_function, function, functions) {
		if (frame->offset > function->offsets.start &&
		    frame->offset <= function->offsets.end)
			return function->role;
	}
	return ROLE_ORDINARY;
}

enum site_role runtime_site_role(struct runtime_sites *sites, const struct site_info *site)
{
	if (!site->depth)
		return ROLE_ORDINARY;
	const struct catalog *catalog = sites->catalog;
	const struct frame_info *caller = catalog_frame(catalog, site->frames[0]);
	if (is_loader(catalog, caller->module) ||
	    runtime_is_allocator_module(catalog, caller->module))
		return ROLE_RUNTIME;
	bool dynamic = runtime_is_system_module(catalog, caller->module);
	if (!dynamic && !internal_caller(catalog, site))
		return ROLE_ORDINARY;
	for (uint32_t i = 0; i < site->depth; i++) {
		const struct frame_info *frame = catalog_frame(catalog, site->frames[i]);
		if (dynamic ? !runtime_is_system_module(catalog, frame->module)
			    : frame->module != caller->module || i == STATIC_FRAMES_SEARCHED)
			break;
		enum site_role role = is_loader(catalog, frame->module)
					      ? ROLE_RUNTIME
					      : role_by_function(sites, frame);
		if (role != ROLE_ORDINARY)
			return i ? ROLE_HOUSEKEEPING : role;
	}
	return ROLE_ORDINARY;
}
