// The lines whose live bytes rose steadily to the end, and who holds them.
#include "tracer/command/findings/growth_alarm.h"
#include "tracer/command/findings/holder_words.h"
#include "tracer/command/findings/sums.h"

// What most of the bytes are.
static const char *main_leak_kind(const struct leaks *leaks)
{
	const struct {
		const char *name;
		int64_t bytes;
	} kinds[] = {
		{ "reachable", leaks->kinds[LEAK_REACHABLE].bytes },
		{ "lost", leaks_lost(leaks).bytes },
		{ "possibly lost", leaks->kinds[LEAK_POSSIBLE].bytes },
		{ "suppressed", leaks->suppressed.bytes },
	};
	size_t most = 0;
	for (size_t i = 1; i < G_N_ELEMENTS(kinds); i++) {
		if (kinds[i].bytes > kinds[most].bytes)
			most = i;
	}
	return kinds[most].name;
}

static void describe_growth(const struct section *section, struct finding *row,
			    const struct profile_site *sum)
{
	const struct profile_process *process = section->process;
	finding_add_metric(section, row, METRIC_GROWTH, sum);
	if (row->is_caller)
		return;
	finding_add_title(row, "now %s", units_size(sum->totals.live_bytes).text);
	if (process->checked)
		finding_add_title(row, ", %s", main_leak_kind(&sum->leaks));
	finding_add_holders(section, row);
	if (sum->watched && !sum->totals.loads && process_counts_are_final(process)) {
		row->tone = TONE_UNSURE;
		finding_add_title(row, " and never %s", sum->totals.stores ? "read" : "touched");
	}
}

static bool ran_long_enough(const struct section *section)
{
	return process_can_show_growth(section->process);
}

const struct section_kind growth_section = {
	.id = "growth",
	.title = "Growing steadily",
	.label = "Growing",
	.help = "Lines whose live bytes rose steadily to the end.",
	.layout = LAYOUT_TABLE,
	.rows = 5,
	.needs = METRIC_GROWTH,
	.is_notable = ran_long_enough,
	.essential = true,
	.ranking = RANKING(METRIC_GROWTH, .describe = describe_growth),
	.alarm = growth_alarm,
	.leads = true,
	.is_warning = true,
};
