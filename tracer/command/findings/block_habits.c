// Joins the distributions of a row's sites, and words them.
#include "tracer/command/findings/block_habits.h"

#include "tracer/command/heap/spread.h"

enum { CLOCK_NANOSECONDS = 1000 }; // Shorter lifetimes cannot be told apart.

// Each site counts at its own median.
static void add_distribution(struct spread_sum *sum, const struct distribution *term, int64_t count)
{
	if (count <= 0)
		return;
	sum->min = sum->count ? MIN(sum->min, term->min) : term->min;
	sum->max = MAX(sum->max, term->max);
	sum->count += (uint64_t)count;
	sum->counts[spread_class(term->median)] += (uint64_t)count;
}

static struct quantity show_lifetime(uint64_t nanoseconds)
{
	return nanoseconds < CLOCK_NANOSECONDS ? (struct quantity){ "under 1 µs" }
					       : units_duration(nanoseconds);
}

void finding_add_habits(const struct section *section, struct finding *row)
{
	if (row->is_caller || section->finder->profile->base ||
	    (section->rows->len > 1 && !section->finder->settings.top))
		return;
	struct spread_sum sizes = { 0 };
	struct spread_sum lifetimes = { 0 };
	for (guint i = 0; i < row->sites->len; i++) {
		const struct profile_site *site =
			&section->process->sites[g_array_index(row->sites, uint32_t, i)];
		add_distribution(&sizes, &site->sizes, site->totals.allocations);
		add_distribution(&lifetimes, &site->lifetimes, site->totals.frees);
	}
	if (sizes.count < 2)
		return;
	struct finding *line = finding_add_detail(row);
	if (sizes.min == sizes.max)
		finding_add_remark(line, "%s each", units_size((int64_t)sizes.min).text);
	else
		finding_add_remark(line, "%s to %s, typically %s",
				   units_size((int64_t)sizes.min).text,
				   units_size((int64_t)sizes.max).text,
				   units_size((int64_t)spread_sum_median(&sizes)).text);
	if (lifetimes.count)
		finding_add_remark(line, "; typical lifetime %s",
				   show_lifetime(spread_sum_median(&lifetimes)).text);
	else
		finding_add_remark(line, "; never freed");
}
