// Temporaries: the lines whose blocks are freed before their thread allocates again.
#include "tracer/command/findings/block_habits.h"

// Fewer than this cost no time that anyone could measure.
enum { NOTABLE_TEMPORARIES = 100 };

static void describe_temporaries(const struct section *section, struct finding *row,
				 const struct profile_site *sum)
{
	finding_add_metric(section, row, METRIC_TEMPORARIES, sum);
	finding_add_share(section, row, sum->totals.temporaries,
			  section->process->totals.allocations);
	finding_add_habits(section, row);
}

static void find_temporaries(struct section *section)
{
	const struct profile *profile = section->finder->profile;
	section_sum_sites(section, RANKING(METRIC_TEMPORARIES, .describe = describe_temporaries));
	section_set_title(
		section, "Temporaries: %s freed before their thread's next allocation",
		show_counted(profile, section->process->totals.temporaries, "block").text);
}

static bool has_many_temporaries(const struct section *section)
{
	return magnitude(section->process->totals.temporaries) >= NOTABLE_TEMPORARIES;
}

const struct section_kind temporary_section = {
	.id = "temporaries",
	.title = "Temporaries",
	.label = "Temporaries",
	.help = "Blocks that were freed before their thread's next allocation, with their share of "
		"all allocations. The stack or a reused buffer could often hold them.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.essential = true,
	.is_notable = has_many_temporaries,
	.find = find_temporaries,
};
