// Matches each module's unseen entries with the modules that are loaded beside it.
#include "tracer/supervisor/control/unseen_notes.h"

#include "tracer/base/text.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/survey/unseen_entries.h"

enum { NAMES_LISTED = 3 };

static bool is_used(const struct space *space, const struct module *owner,
		    const struct unseen_entry *entry)
{
	size_t count;
	const struct image *const *images = maps_images(space->maps, &count);
	for (size_t i = 0; entry->is_export && i < count; i++) {
		if (images[i]->module != owner && uses_unseen_entry(images[i]->module, entry))
			return true;
	}
	return !entry->is_export;
}

static void note_module(struct space *space, struct module *module, const GArray *entries)
{
	g_autoptr(GString) names = g_string_new(NULL);
	for (guint i = 0, listed = 0; i < entries->len && listed < NAMES_LISTED; i++) {
		const struct unseen_entry *entry = &g_array_index(entries, struct unseen_entry, i);
		if (is_used(space, module, entry))
			g_string_append_printf(names, "%s%s", listed++ ? ", " : "", entry->name);
	}
	if (names->len)
		space_note_unseen_frees(
			space,
			g_strdup_printf(
				"The allocator in %s can be entered through %s, where no call "
				"is seen. If that gives or takes blocks, name it with "
				"--allocator KIND=NAME.",
				text_basename(module_path(module)), names->str));
}

void note_unseen_entries(struct space *space)
{
	size_t count;
	const struct image *const *images = maps_images(space->maps, &count);
	for (size_t i = 0; i < count; i++) {
		struct module *module = images[i]->module;
		const struct survey *survey = &registry_module(space, module)->survey;
		if (survey->unseen_entries)
			note_module(space, module, survey->unseen_entries);
		if (survey->inlined_allocator)
			space_note_unseen_frees(
				space, g_strdup_printf("%s allocates with %s, most of whose calls "
						       "are inlined and so not seen.",
						       text_basename(module_path(module)),
						       survey->inlined_allocator));
	}
}
