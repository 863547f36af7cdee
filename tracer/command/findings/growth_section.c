// The lines whose live bytes rose steadily to the end, and who holds them.
#include <math.h>

#include "tracer/command/findings/holder_words.h"
#include "tracer/command/findings/sums.h"

enum { HOLDINGS_COMPARED = 8 };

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

static uint64_t growth_weight(const struct profile_site *site)
{
	return magnitude(site->totals.growth);
}

static void find_growth(struct section *section)
{
	section_sum_sites(section,
			  &(struct site_ranking){ growth_weight, .describe = describe_growth });
}

static bool ran_long_enough(const struct section *section)
{
	return process_can_show_growth(section->process);
}

static double seconds_traced(const struct profile_process *process)
{
	return (double)(process->end.time - process->start_time) / 1e9;
}

static double bytes_under_root(const struct site_structure *site, const struct profile_root *root)
{
	double bytes = 0;
	for (size_t i = 0; i < site->holding_count; i++)
		bytes += site->holdings[i]->root == root ? (double)site->holdings[i]->bytes : 0;
	return bytes;
}

// A bounded cache may hold more of a site than the root that grows. That one holds about as much
// as the site has gained at its steady rate. NULL if no root does.
static const struct profile_root *root_that_matches(const struct site_structure *site,
						    double gained)
{
	const struct profile_root *best = NULL;
	double least = gained / 3;
	for (size_t i = 0; i < MIN(site->holding_count, HOLDINGS_COMPARED); i++) {
		double distance = fabs(bytes_under_root(site, site->holdings[i]->root) - gained);
		if (distance < least) {
			least = distance;
			best = site->holdings[i]->root;
		}
	}
	return best;
}

// Without a root that matches, the growth is shared among the roots as the live bytes are.
static void share_growth(const struct profile_process *process, const struct profile_site *site,
			 double *rates)
{
	const struct site_structure *structure = &site->structure;
	double growth = (double)site->totals.growth;
	const struct profile_root *match =
		root_that_matches(structure, growth * seconds_traced(process));
	if (match)
		rates[match - process->structure.roots] += growth;
	for (size_t i = 0; !match && i < structure->holding_count; i++)
		rates[structure->holdings[i]->root - process->structure.roots] +=
			growth * (double)structure->holdings[i]->bytes /
			(double)site->totals.live_bytes;
}

// Returns the root with the most of the growth, if that is at least a third.
static const struct profile_root *main_holder(const struct profile_process *process, int64_t growth)
{
	const struct process_structure *all = &process->structure;
	g_autofree double *rates = g_new0(double, all->root_count);
	for (size_t i = 0; all->is_known && i < process->site_count; i++) {
		if (process->sites[i].totals.growth > 0 && process->sites[i].totals.live_bytes > 0)
			share_growth(process, &process->sites[i], rates);
	}
	const struct profile_root *best = NULL;
	double most = (double)growth / 3;
	for (size_t i = 0; i < all->root_count; i++) {
		if (rates[i] > most) {
			most = rates[i];
			best = &all->roots[i];
		}
	}
	return best;
}

// After an attach, a cache that replaces its older blocks seems to grow until it has none left.
static bool may_be_turnover(const struct profile_process *process, int64_t growth)
{
	const struct profile_memory *memory = &process->memory;
	double gained = (double)growth * seconds_traced(process);
	return process->origin != ORIGIN_EXEC && memory->usage && memory->rss_at_start &&
	       process->unknown_frees > process->totals.live_blocks / 2 &&
	       (double)memory->rss - (double)memory->rss_at_start < gained / 4;
}

static char *raise_alarm(const struct profile_process *process)
{
	int64_t growth = process_can_show_growth(process) ? process_growth(process) : 0;
	if (growth <= 0)
		return NULL;
	const struct profile_root *holder = main_holder(process, growth);
	g_autofree char *rate =
		g_strdup_printf("%s/s%s%s", units_size(growth).text, holder ? ", held by " : "",
				holder ? holder->name : "");
	return may_be_turnover(process, growth)
		       ? g_strdup_printf("New blocks take the place of older ones at %s; the RSS "
					 "does not grow with them",
					 rate)
		       : g_strdup_printf("Grows by %s", rate);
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
	.find = find_growth,
	.alarm = raise_alarm,
	.leads = true,
	.is_warning = true,
};
