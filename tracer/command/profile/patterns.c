// Matches globs against names, and finds the sites that they choose.
#include "tracer/command/profile/patterns.h"

#include <fnmatch.h>
#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/table.h"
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
struct frame_search {
	struct catalog *catalog;
	const char *glob;
	bool functions_only;
	uint8_t *answers; // By frame id.
};

static struct frame_search begin_search(const struct profile *profile, const char *glob,
					bool functions_only)
{
	return (struct frame_search){ profile->catalog, glob, functions_only,
				      table_alloc(catalog_frame_count(profile->catalog), 1) };
}

static bool frame_matches(const struct frame_search *search, uint32_t id)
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

static bool site_matches(const struct frame_search *search, const struct profile_site *site)
{
	for (uint32_t i = 0; i < site->depth; i++) {
		uint8_t *answer = &search->answers[site->frames[i]];
		if (*answer == FRAME_UNTRIED)
			*answer = frame_matches(search, site->frames[i]) ? FRAME_MATCHES
									 : FRAME_DIFFERS;
		if (*answer == FRAME_MATCHES)
			return true;
	}
	return false;
}

// Sets the `site_numbers` of the matching sites to 1. Returns whether there was one.
static bool mark_matches(struct profile *profile, const char *glob)
{
	struct frame_search search = begin_search(profile, glob, false);
	bool matched = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		struct profile_process *process = &profile->processes[i];
		for (size_t j = 0; j < process->site_count; j++) {
			if (site_matches(&search, &process->sites[j]))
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

bool watch_pattern_matched(const struct profile *profile, const char *glob)
{
	struct frame_search search = begin_search(profile, glob, true);
	bool matched = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		for (size_t j = 0; j < process->site_count && !matched; j++)
			matched = site_matches(&search, &process->sites[j]);
	}
	g_free(search.answers);
	return matched;
}
