// The roots that keep the most memory alive, each with the path to the most of it.
#include "tracer/command/findings/growth_alarm.h"
#include "tracer/command/findings/holder_words.h"

// Returns for each root the holding with the most bytes, or NULL.
static const struct profile_holding **largest_holdings(const struct profile_process *process)
{
	const struct process_structure *all = &process->structure;
	const struct profile_holding **largest =
		g_new0(const struct profile_holding *, all->root_count);
	for (size_t i = 0; i < all->holding_count; i++) {
		const struct profile_holding *each = &all->holdings[i];
		const struct profile_holding **best = &largest[each->root - all->roots];
		if (each->site != NO_ID && site_number(process, each->site) != NO_ID &&
		    (!*best || each->bytes > (*best)->bytes))
			*best = each;
	}
	return largest;
}

static void find_holders(struct section *section)
{
	static const struct measure retained = { "retained_bytes", "Retained", UNIT_BYTES, NULL };
	const struct profile_process *process = section->process;
	g_autofree const struct profile_holding **largest = largest_holdings(process);
	for (size_t i = 0; i < process->structure.root_count; i++) {
		const struct profile_root *root = &process->structure.roots[i];
		if (!largest[i] || !largest[i]->bytes)
			continue;
		if (section->rows->len == section->limit) {
			section->omitted++;
			continue;
		}
		struct finding *row = section_add_row(section);
		finding_add_figure(section, row, &retained, root->retained_bytes);
		finding_add_share(section, row, root->retained_bytes, process->totals.live_bytes);
		g_autoptr(GString) path = g_string_new(NULL);
		append_holding_path(section, largest[i], path);
		if (root->held_bytes / 2 > root->retained_bytes)
			g_string_append_printf(path, "; it shares %s with other roots",
					       units_size((int64_t)((uint64_t)root->held_bytes -
								    (uint64_t)root->retained_bytes))
						       .text);
		finding_add_title(row, "%s", root->name);
		finding_add_remark(row, "%s", path->str);
	}
}

static bool holds_much(const struct section *section)
{
	return section->process->leaks.kinds[LEAK_REACHABLE].bytes >= NOTABLE_BYTES;
}

const struct section_kind holder_section = {
	.id = "holders",
	.title = "Who holds the live blocks",
	.label = "Holders",
	.help = "The variables, stack frames and mappings that pointers to the live blocks begin "
		"in. "
		"Retained bytes are those that only this root keeps alive.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOST,
	.is_notable = holds_much,
	.find = find_holders,
	.alarm = slight_growth_alarm,
	.is_warning = true,
};
