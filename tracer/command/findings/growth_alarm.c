// Shares the growth of each site among the roots that hold its blocks, and words the result.
#include "tracer/command/findings/growth_alarm.h"

#include <math.h>

#include "tracer/command/findings/section.h"

enum { HOLDINGS_COMPARED = 8 };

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
// as the site has gained at its steady rate. Returns NULL if no root does.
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

// Returns the rate and the holder, or NULL unless the process grows, slightly or not as asked.
static char *describe_rate(const struct profile_process *process, bool slight)
{
	int64_t growth = process_can_show_growth(process) ? process_growth(process) : 0;
	bool has_exited = process->end.kind == END_EXIT || process->end.kind == END_EXEC;
	if (growth <= 0 ||
	    slight != (has_exited && (double)growth * seconds_traced(process) < NOTABLE_BYTES))
		return NULL;
	const struct profile_root *holder = main_holder(process, growth);
	return g_strdup_printf("%s/s%s%s", units_size(growth).text, holder ? ", held by " : "",
			       holder ? holder->name : "");
}

char *growth_alarm(const struct profile_process *process)
{
	g_autofree char *rate = describe_rate(process, false);
	if (rate && may_be_turnover(process, process_growth(process)))
		return g_strconcat("New blocks take the place of older ones at ", rate,
				   "; the RSS does not grow with them", NULL);
	return rate ? g_strconcat("Grows by ", rate, NULL) : NULL;
}

char *slight_growth_alarm(const struct profile_process *process)
{
	g_autofree char *rate = describe_rate(process, true);
	return rate ? g_strconcat("until its end it grew by ", rate, NULL) : NULL;
}
