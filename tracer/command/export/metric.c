#include "tracer/command/export/metric.h"

#include <string.h>

#include "tracer/base/error.h"

static const char *const names[METRIC_COUNT + 1] = {
	[METRIC_ALLOCATED] = "allocated",
	[METRIC_ALLOCATIONS] = "allocations",
	[METRIC_PEAK] = "peak",
	[METRIC_LIVE] = "live",
	[METRIC_LIVE_BLOCKS] = "live-blocks",
	[METRIC_LOST] = "lost",
	[METRIC_LOST_BLOCKS] = "lost-blocks",
	[METRIC_LOADS] = "loads",
	[METRIC_STORES] = "stores",
};

const char *metric_name(enum metric metric)
{
	return names[metric];
}

bool metric_parse(const char *name, enum metric *ret, GError **error)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		if (strcmp(names[metric], name) == 0) {
			*ret = metric;
			return true;
		}
	}
	g_autofree char *choices = g_strjoinv(", ", (char **)names);
	return fail(error, "unknown metric '%s'; choose from %s", name, choices);
}

// NULL if it was measured.
static const char *why_unmeasured(enum metric metric, const struct profile_process *process)
{
	if ((metric == METRIC_LOADS || metric == METRIC_STORES) && !process_has_accesses(process))
		return process->mode == MODE_WATCH ? "no counts were read"
						   : "only the default mode counts accesses";
	if ((metric == METRIC_LOST || metric == METRIC_LOST_BLOCKS) && !process->checked)
		return "no process could be checked for leaks";
	return NULL;
}

bool metric_check_measured(enum metric metric, const struct profile *profile, GError **error)
{
	const char *reason = "the trace holds no process";
	for (size_t i = 0; reason && i < profile->process_count; i++)
		reason = why_unmeasured(metric, &profile->processes[i]);
	return !reason || fail(error, "metric '%s' was not measured: %s", names[metric], reason);
}

int64_t metric_value(enum metric metric, const struct profile_site *site)
{
	const struct amount lost = leaks_lost(&site->leaks);
	const int64_t values[METRIC_COUNT] = {
		[METRIC_ALLOCATED] = site->totals.bytes_allocated,
		[METRIC_ALLOCATIONS] = site->totals.allocations,
		[METRIC_PEAK] = site->totals.peak_bytes,
		[METRIC_LIVE] = site->totals.live_bytes,
		[METRIC_LIVE_BLOCKS] = site->totals.live_blocks,
		[METRIC_LOST] = lost.bytes,
		[METRIC_LOST_BLOCKS] = lost.blocks,
		[METRIC_LOADS] = site->totals.loads,
		[METRIC_STORES] = site->totals.stores,
	};
	return values[metric];
}
