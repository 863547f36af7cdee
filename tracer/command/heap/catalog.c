// Stores the modules, allocators and frames of a trace, and reads their files on demand.
#include "tracer/command/heap/catalog.h"

#include <inttypes.h>

#include "tracer/base/error.h"
#include "tracer/base/for_each.h"
#include "tracer/base/text.h"
#include "unwind/returned_string.h"

struct catalog {
	GPtrArray *modules;
	GPtrArray *allocators;
	GPtrArray *frames;
	GPtrArray *replaced_frames; // Earlier callers may still point into these.
	GStringChunk *strings;
	bool is_hurried;
	struct download_budget budget;
	GPtrArray *provisional; // The frames that were named while a download was under way.
};

struct module_entry {
	struct module_info info; // It comes first, so that an entry can be taken for it.
	bool has_sought_suppressions;
};

static void free_module(void *data)
{
	struct module_info *module = data;
	if (module->file)
		module_unref(module->file);
	g_free(module);
}

static void free_frame(void *data)
{
	struct frame_info *frame = data;
	g_free((void *)frame->locations);
	g_free(frame);
}

struct catalog *catalog_new(void)
{
	struct catalog *catalog = g_new0(struct catalog, 1);
	catalog->modules = g_ptr_array_new_with_free_func(free_module);
	catalog->allocators = g_ptr_array_new_with_free_func(g_free);
	catalog->frames = g_ptr_array_new_with_free_func(free_frame);
	catalog->provisional = g_ptr_array_new();
	catalog->replaced_frames = g_ptr_array_new_with_free_func(free_frame);
	catalog->strings = g_string_chunk_new(4096);
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	g_ptr_array_unref(catalog->modules);
	g_ptr_array_unref(catalog->allocators);
	g_ptr_array_unref(catalog->frames);
	g_ptr_array_unref(catalog->replaced_frames);
	g_ptr_array_unref(catalog->provisional);
	g_string_chunk_free(catalog->strings);
	g_free(catalog);
}

const char *catalog_intern(struct catalog *catalog, const char *text)
{
	return text ? g_string_chunk_insert_const(catalog->strings, text) : NULL;
}

const char *catalog_intern_or_empty(struct catalog *catalog, const char *text)
{
	return text ? catalog_intern(catalog, text) : "";
}

bool catalog_add_module(struct catalog *catalog, const struct module_info *module, GError **error)
{
	if (module->id != catalog->modules->len)
		return fail(error, "module %u is out of sequence", module->id);
	struct module_info *copy =
		g_memdup2(&(struct module_entry){ .info = *module }, sizeof(struct module_entry));
	copy->suppressions = catalog_intern(catalog, module->suppressions);
	copy->path = catalog_intern_or_empty(catalog, module->path);
	copy->build_id = catalog_intern_or_empty(catalog, module->build_id);
	if (module->file)
		module_ref(module->file);
	g_ptr_array_add(catalog->modules, copy);
	return true;
}

static bool check_module(const struct catalog *catalog, uint32_t module, GError **error)
{
	return module == NO_ID || module < catalog->modules->len ||
	       fail(error, "module %u is not defined", module);
}

bool catalog_add_allocator(struct catalog *catalog, const struct allocator_info *allocator,
			   GError **error)
{
	if (allocator->id != catalog->allocators->len)
		return fail(error, "allocator %u is out of sequence", allocator->id);
	if ((unsigned)allocator->kind >= KIND_COUNT || (unsigned)allocator->family >= FAMILY_COUNT)
		return fail(error, "allocator %u is of no known kind", allocator->id);
	if (!check_module(catalog, allocator->module, error))
		return false;
	struct allocator_info *copy = g_memdup2(allocator, sizeof(*allocator));
	copy->name = catalog_intern_or_empty(catalog, allocator->name);
	copy->symbol = catalog_intern_or_empty(catalog, allocator->symbol);
	g_ptr_array_add(catalog->allocators, copy);
	return true;
}

bool catalog_add_frame(struct catalog *catalog, const struct frame_info *frame, GError **error)
{
	bool is_named_late = frame->id < catalog->frames->len && frame->module == NO_ID &&
			     catalog_frame(catalog, frame->id)->module == NO_ID;
	if (frame->id != catalog->frames->len && !is_named_late)
		return fail(error, "frame %u is out of sequence", frame->id);
	if (frame->location_count > MAX_INLINE_DEPTH)
		return fail(error, "frame %u has more than %d inlined calls", frame->id,
			    MAX_INLINE_DEPTH);
	if (!check_module(catalog, frame->module, error))
		return false;
	struct location *locations =
		g_memdup2(frame->locations, frame->location_count * sizeof(*locations));
	for (uint32_t i = 0; i < frame->location_count; i++) {
		locations[i].function = catalog_intern(catalog, locations[i].function);
		locations[i].linkage_name = catalog_intern(catalog, locations[i].linkage_name);
		locations[i].file = catalog_intern(catalog, locations[i].file);
	}
	struct frame_info *copy = g_memdup2(frame, sizeof(*frame));
	copy->locations = locations;
	if (is_named_late) {
		g_ptr_array_add(catalog->replaced_frames, catalog->frames->pdata[frame->id]);
		catalog->frames->pdata[frame->id] = copy;
	} else {
		g_ptr_array_add(catalog->frames, copy);
	}
	return true;
}

uint32_t catalog_module_count(const struct catalog *catalog)
{
	return catalog->modules->len;
}

uint32_t catalog_allocator_count(const struct catalog *catalog)
{
	return catalog->allocators->len;
}

uint32_t catalog_frame_count(const struct catalog *catalog)
{
	return catalog->frames->len;
}

const struct module_info *catalog_module(const struct catalog *catalog, uint32_t id)
{
	return catalog->modules->pdata[id];
}

const struct allocator_info *catalog_allocator(const struct catalog *catalog, uint32_t id)
{
	return catalog->allocators->pdata[id];
}

const struct frame_info *catalog_frame(const struct catalog *catalog, uint32_t id)
{
	return catalog->frames->pdata[id];
}

const struct frame_info *catalog_symbolize(struct catalog *catalog, uint32_t id)
{
	struct frame_info *frame = catalog->frames->pdata[id];
	if (frame->location_count)
		return frame;
	struct module *file =
		frame->module == NO_ID ? NULL : catalog_module(catalog, frame->module)->file;
	struct location found[MAX_INLINE_DEPTH];
	found[0] = (struct location){ 0 };
	struct download_budget *budget = catalog->is_hurried ? &catalog->budget : NULL;
	size_t count = file ? symbolize_within(file, frame_instruction(frame), budget, found) : 1;
	if (file && budget && budget->fell_short)
		g_ptr_array_add(catalog->provisional, frame);
	frame->locations = g_memdup2(found, count * sizeof(*found));
	frame->location_count = (uint32_t)count;
	return frame;
}

const char *catalog_module_suppressions(struct catalog *catalog, uint32_t id)
{
	struct module_entry *entry = catalog->modules->pdata[id];
	g_autofree char *text = NULL;
	// A sanitizer's own library has a weak definition that returns nothing.
	if (!entry->has_sought_suppressions && entry->info.file &&
	    module_returned_string(entry->info.file, EMBEDDED_SUPPRESSIONS, &text) &&
	    (!text || *text))
		entry->info.suppressions = catalog_intern_or_empty(catalog, text);
	entry->has_sought_suppressions = true;
	return entry->info.suppressions;
}

void catalog_renew_names(struct catalog *catalog, bool is_hurried)
{
	FOR_EACH (struct frame_info *, frame, catalog->provisional) {
		g_free((void *)g_steal_pointer(&frame->locations));
		frame->location_count = 0;
	}
	g_ptr_array_set_size(catalog->provisional, 0);
	if (is_hurried && !catalog->is_hurried)
		catalog->budget.microseconds = DOWNLOAD_PATIENCE;
	catalog->is_hurried = is_hurried;
}

const char *catalog_module_path(const struct catalog *catalog, uint32_t module)
{
	return module == NO_ID ? NULL : catalog_module(catalog, module)->path;
}

const char *catalog_module_name(const struct catalog *catalog, uint32_t module)
{
	return module == NO_ID ? "" : text_basename(catalog_module(catalog, module)->path);
}

void catalog_append_name(const struct catalog *catalog, const struct frame_info *frame,
			 const struct location *location, GString *out)
{
	if (location->function) {
		text_append_safe(out, location->function);
		return;
	}
	text_append_safe(out, catalog_module_name(catalog, frame->module));
	g_string_append_printf(out, "%s0x%" PRIx64, frame->module == NO_ID ? "" : "+",
			       frame->offset);
}
