// Runs each kind of section over a process.
#include "tracer/command/findings/section.h"
#include "tracer/command/findings/sums.h"
#include "tracer/command/findings/worth.h"
#include "tracer/command/heap/runtime.h"

#define ADDRESS_OF(name) &(name),
const struct section_kind *const section_kinds[] = { SECTION_KINDS(ADDRESS_OF) NULL };

struct finder *finder_new(const struct profile *profile, struct finder_settings settings)
{
	struct finder *finder = g_new(struct finder, 1);
	*finder = (struct finder){ .profile = profile,
				   .settings = settings,
				   .blame = blame_new(profile),
				   .runtime_sites = runtime_sites_new(profile->catalog),
				   .nameless_modules = g_ptr_array_new() };
	return finder;
}

void finder_free(struct finder *finder)
{
	blame_free(finder->blame);
	runtime_sites_free(finder->runtime_sites);
	g_ptr_array_unref(finder->nameless_modules);
	g_free(finder);
}

static bool is_wanted(const struct section *section, unsigned filter)
{
	const struct section_kind *kind = section->kind;
	const struct finder *finder = section->finder;
	if ((filter & ONLY_PROBLEMS && !kind->problem) ||
	    (filter & NONE_THAT_SPAN && kind->spans_processes) ||
	    !metric_is_measured(kind->needs, finder->profile, section->process, NULL))
		return false;
	return finder->settings.exhaustive || !kind->is_notable || kind->is_notable(section);
}

static void fill(struct section *section)
{
	if (section->kind->ranking)
		section_sum_sites(section, section->kind->ranking);
	else
		section->kind->find(section);
}

GPtrArray *find_sections(struct finder *finder, const struct profile_process *process,
			 unsigned filter)
{
	GPtrArray *sections = g_ptr_array_new_with_free_func((GDestroyNotify)section_free);
	for (const struct section_kind *const *kind = section_kinds; *kind; kind++) {
		struct section *section = section_new(*kind, finder, process);
		if (is_wanted(section, filter))
			fill(section);
		section_appraise(section);
		if (section->rows->len)
			g_ptr_array_add(sections, section);
		else
			section_free(section);
	}
	return sections;
}

const char *tone_name(enum tone tone)
{
	static const char *const names[] = { [TONE_PLAIN] = "neutral",
					     [TONE_GOOD] = "good",
					     [TONE_UNSURE] = "unsure",
					     [TONE_BAD] = "bad" };
	return names[tone];
}

const char *layout_name(enum section_layout layout)
{
	static const char *const names[] = { [LAYOUT_SUMMARY] = "summary",
					     [LAYOUT_LIST] = "list",
					     [LAYOUT_TABLE] = "table",
					     [LAYOUT_NOTES] = "notes" };
	return names[layout];
}
