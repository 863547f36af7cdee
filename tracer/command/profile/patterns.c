// Matches globs against names, and finds the sites that they choose.
#include "tracer/command/profile/patterns.h"

#include <fnmatch.h>
#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/table.h"
#include "tracer/command/heap/heap.h"
#include "unwind/location_glob.h"

// A path matches as a whole, or from any of its directories on.
static bool path_matches(const char *glob, const char *path)
{
	for (const char *rest = path; rest;) {
		if (fnmatch(glob, rest, 0) == 0)
			return true;
		const char *slash = strchr(rest, '/');
		rest = slash ? slash + 1 : NULL;
	}
	return false;
}

bool place_matches(const char *glob, const struct location *location, const char *module)
{
	if (location_matches(location, glob) || path_matches(glob, location->file) ||
	    path_matches(glob, module))
		return true;
	// The user may have copied the name from a report, which leaves out template arguments.
	g_autofree char *name = location->function ? short_name(location->function) : NULL;
	return name && (fnmatch(glob, name, 0) == 0 || strcmp(glob, name) == 0);
}

enum frame_answer { FRAME_UNTRIED, FRAME_MATCHES, FRAME_DIFFERS };

// Tries one glob on each frame at most once.
struct glob_search {
	struct catalog *catalog;
	const char *glob;
	bool functions_only;
	uint8_t *answers; // By frame id.
};

static struct glob_search begin_search(struct catalog *catalog, const char *glob,
				       bool functions_only)
{
	return (struct glob_search){ catalog, glob, functions_only,
				     table_alloc(catalog_frame_count(catalog), 1) };
}

static bool frame_matches(const struct glob_search *search, uint32_t id)
{
	const struct frame_info *frame = catalog_symbolize(search->catalog, id);
	const char *module = catalog_module_path(search->catalog, frame->module);
	for (uint32_t i = 0; i < frame->location_count; i++) {
		if (search->functions_only
			    ? location_matches(&frame->locations[i], search->glob)
			    : place_matches(search->glob, &frame->locations[i], module))
			return true;
	}
	return false;
}

static bool stack_matches(const struct glob_search *search, const uint32_t *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		uint8_t *answer = &search->answers[frames[i]];
		if (*answer == FRAME_UNTRIED)
			*answer = frame_matches(search, frames[i]) ? FRAME_MATCHES : FRAME_DIFFERS;
		if (*answer == FRAME_MATCHES)
			return true;
	}
	return false;
}

// Sets the `site_numbers` of the matching sites to 1. Returns whether there was one.
static bool mark_matches(struct profile *profile, const char *glob)
{
	struct glob_search search = begin_search(profile->catalog, glob, false);
	bool matched = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		struct profile_process *process = &profile->processes[i];
		for (size_t j = 0; j < process->site_count; j++) {
			if (stack_matches(&search, process->sites[j].frames,
					  process->sites[j].depth))
				process->site_numbers[j] = matched = true;
		}
	}
	g_free(search.answers);
	return matched;
}

void profile_focus(struct profile *profile, const GPtrArray *globs)
{
	if (!globs->len)
		return;
	for (size_t i = 0; i < profile->process_count; i++) {
		struct profile_process *process = &profile->processes[i];
		process->site_numbers =
			profile_alloc(profile, process->site_count, sizeof(uint32_t));
	}
	profile->idle_focus = profile_alloc(profile, globs->len + 1, sizeof(char *));
	for (guint i = 0, idle = 0; i < globs->len; i++) {
		if (!mark_matches(profile, globs->pdata[i]))
			profile->idle_focus[idle++] = globs->pdata[i];
	}
	for (size_t i = 0; i < profile->process_count; i++) {
		struct profile_process *process = &profile->processes[i];
		for (uint32_t j = 0, number = 0; j < process->site_count; j++)
			process->site_numbers[j] = process->site_numbers[j] ? number++ : NO_ID;
	}
}

bool page_is_in_focus(const struct profile_process *process, const struct profile_page *page)
{
	for (size_t i = 0; i < page->site_count; i++) {
		if (site_number(process, page->sites[i]) != NO_ID)
			return true;
	}
	return !process->site_numbers;
}

bool watch_pattern_matched(const struct model *model, const char *glob)
{
	struct glob_search search = begin_search(model_catalog(model), glob, true);
	bool matched = false;
	for (uint32_t i = 0; i < model_process_count(model); i++) {
		const struct heap *heap = model_heap(model, i);
		for (guint j = 0; j < heap->owners->len && !matched; j++) {
			const struct site_info *site =
				heap_site(heap, heap_owner(heap, j)->site)->info;
			matched = stack_matches(&search, site->frames, site->depth);
		}
	}
	g_free(search.answers);
	return matched;
}
