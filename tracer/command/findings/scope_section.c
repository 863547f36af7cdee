// The lines under the verdict that say which part of the heap the figures cover.
#include "tracer/command/findings/section.h"

// A pattern that matches no function is the likeliest cause of an empty choice.
static void describe_choice(struct section *section)
{
	const struct profile_process *process = section->process;
	size_t watched = 0;
	for (size_t i = 0; i < process->site_count; i++)
		watched += process->sites[i].watched;
	struct finding *row = section_add_row(section);
	row->tone = TONE_UNSURE;
	if (section->finder->profile->base)
		finding_add_title(
			row, "only the accesses to the blocks that --watch or --min-size chose");
	else if (watched || process->page_count)
		finding_add_title(
			row,
			"only the accesses to the blocks that --watch or --min-size chose, "
			"from %zu of %zu sites",
			watched, process->site_count);
	else
		finding_add_title(
			row, "no accesses: --watch or --min-size chose no block that was used");
}

static void describe_focus(struct section *section)
{
	const struct profile_process *process = section->process;
	struct profile_site sum = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < process->site_count; i++) {
		if (site_number(process, i) == NO_ID)
			continue;
		site_add(&sum, &process->sites[i], 1);
		count++;
	}
	const struct profile *profile = section->finder->profile;
	finding_add_title(
		section_add_row(section),
		"all sites in the totals; in the rows, %zu of %zu (--focus): %s, %s of the peak",
		count, process->site_count,
		show_counted(profile, sum.totals.allocations, "allocation").text,
		show_size(profile, sum.totals.peak_bytes).text);
}

static void find_scope(struct section *section)
{
	const struct profile_process *process = section->process;
	if (process->origin != ORIGIN_EXEC)
		finding_add_title(section_add_row(section), "the blocks allocated since the %s",
				  process_origin_name(process->origin));
	if (process->selective && process_has_accesses(process) && process->site_count)
		describe_choice(section);
	if (section->finder->profile->counts_may_lag && process->end.kind == END_RUNNING &&
	    process_has_accesses(process))
		finding_add_title(
			section_add_row(section),
			"the accesses up to the recorded run's last report before this time");
	if (process->mode == MODE_CHECK_ACCESSES) {
		struct finding *row = section_add_row(section);
		row->tone = process->misses_accesses ? TONE_UNSURE : TONE_PLAIN;
		finding_add_title(
			row,
			"accesses to %s heap blocks; not stacks, globals or uninitialised reads",
			process->misses_accesses ? "only some" : "the");
	}
	if (process->site_numbers)
		describe_focus(section);
}

const struct section_kind scope_section = {
	.id = "scope",
	.title = "What the figures cover",
	.label = "covers",
	.layout = LAYOUT_SUMMARY,
	.problem = true,
	.find = find_scope,
};
