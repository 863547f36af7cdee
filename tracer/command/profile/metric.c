// The table of metrics, and what is computed from it.
#include "tracer/command/profile/metric.h"

#include "tracer/base/error.h"
#include "tracer/command/profile/profile.h"

#define TOTAL(field) offsetof(struct totals, field)

// clang-format off
const struct metric_info metrics[METRIC_COUNT] = {
	[METRIC_ALLOCATED] = { { "bytes_allocated", "Allocated", UNIT_BYTES, NULL },
		TOTAL(bytes_allocated), "allocated", .graphed = true },
	[METRIC_ALLOCATIONS] = { { "allocations", "Allocations", UNIT_COUNT, NULL },
		TOTAL(allocations), "allocations", .graphed = true },
	[METRIC_FREES] = { { "frees", "Frees", UNIT_COUNT, "free" },
		TOTAL(frees), .option = NULL },
	[METRIC_PEAK] = { { "peak_bytes", "Peak", UNIT_BYTES, NULL },
		TOTAL(peak_bytes), "peak", .graphed = true },
	[METRIC_LIVE] = { { "live_bytes", "Not freed", UNIT_BYTES, NULL },
		TOTAL(live_bytes), "live", .graphed = true },
	[METRIC_LIVE_BLOCKS] = { { "live_blocks", "Blocks", UNIT_COUNT, "block" },
		TOTAL(live_blocks), .option = "live-blocks" },
	[METRIC_LOST] = { { "lost_bytes", "Lost + indirect", UNIT_BYTES, NULL },
		offsetof(struct amount, bytes), "lost", EVIDENCE_LEAK_CHECK, HOME_LEAKS, .graphed = true },
	[METRIC_LOST_BLOCKS] = { { "lost_blocks", "Blocks", UNIT_COUNT, "block" },
		offsetof(struct amount, blocks), "lost-blocks", EVIDENCE_LEAK_CHECK, .home = HOME_LEAKS },
	[METRIC_LOADS] = { { "loads", "Loads", UNIT_COUNT, "load" },
		TOTAL(loads), "loads", EVIDENCE_ACCESSES, .graphed = true },
	[METRIC_STORES] = { { "stores", "Stores", UNIT_COUNT, "store" },
		TOTAL(stores), "stores", EVIDENCE_ACCESSES, .graphed = true },
	[METRIC_BYTES_LOADED] = { { "bytes_loaded", "Bytes loaded", UNIT_BYTES, NULL },
		TOTAL(bytes_loaded), .evidence = EVIDENCE_ACCESSES },
	[METRIC_BYTES_STORED] = { { "bytes_stored", "Bytes stored", UNIT_BYTES, NULL },
		TOTAL(bytes_stored), .evidence = EVIDENCE_ACCESSES },
	[METRIC_DISCOUNT] = { { "heat_discount", "Heat discount", UNIT_COUNT, NULL },
		TOTAL(discount), .evidence = EVIDENCE_ACCESSES, .home = HOME_SITE },
	[METRIC_GROWTH] = { { "growth_bytes_per_second", "Growth", UNIT_BYTES_PER_SECOND, NULL },
		TOTAL(growth), .home = HOME_SITE, .uncompared = true },
	[METRIC_PINNED_PAGES] = { { "pinned_pages", "Pages", UNIT_COUNT, "page" },
		TOTAL(pinned_pages), .home = HOME_SITE, .uncompared = true },
	[METRIC_TEMPORARIES] = { { "temporaries", "Temporaries", UNIT_COUNT, NULL },
		TOTAL(temporaries), .home = HOME_SITE, .graphed = true },
	[METRIC_COLD] = { { "cold_bytes", "Cold", UNIT_BYTES, NULL },
		TOTAL(cold_bytes), .evidence = EVIDENCE_ACCESSES, .home = HOME_SITE, .uncompared = true },
};
// clang-format on

bool metric_parse(const char *name, enum metric *ret, GError **error)
{
	g_autoptr(GString) choices = g_string_new(NULL);
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const char *option = metrics[metric].option;
		if (g_strcmp0(option, name) == 0) {
			*ret = metric;
			return true;
		}
		if (option)
			g_string_append_printf(choices, "%s%s", choices->len ? ", " : "", option);
	}
	return fail(error, "unknown metric '%s'; choose from %s", name, choices->str);
}

static int64_t *field_of(const void *base, enum metric metric)
{
	return (int64_t *)((char *)base + metrics[metric].offset);
}

int64_t metric_of(enum metric metric, const struct totals *totals, const struct leaks *leaks)
{
	if (metrics[metric].home != HOME_LEAKS)
		return *field_of(totals, metric);
	const struct amount lost = leaks_lost(leaks);
	return *field_of(&lost, metric);
}

int64_t metric_value(enum metric metric, const struct profile_site *site)
{
	return metric_of(metric, &site->totals, &site->leaks);
}

const char *metric_why_unmeasured(enum metric metric, const struct profile *profile,
				  const struct profile_process *process)
{
	const struct metric_info *info = &metrics[metric];
	if (info->uncompared && profile->base)
		return "It is not compared between runs.";
	if (info->evidence == EVIDENCE_LEAK_CHECK && !process->checked)
		return "The process could not be checked for leaks.";
	if (info->evidence != EVIDENCE_ACCESSES || process_has_accesses(process))
		return NULL;
	return process->mode == MODE_WATCH
		       ? "Accesses are counted in this mode, but no counts were read."
		       : "Only the default mode counts accesses.";
}

bool metric_is_measured(enum metric metric, const struct profile *profile,
			const struct profile_process *process, const struct profile_site *site)
{
	return !metric_why_unmeasured(metric, profile, process) &&
	       (!site || site->watched || metrics[metric].evidence != EVIDENCE_ACCESSES);
}

bool metric_check_measured(enum metric metric, const struct profile *profile, GError **error)
{
	const char *reason = "The trace holds no process.";
	for (size_t i = 0; reason && i < profile->process_count; i++)
		reason = metric_why_unmeasured(metric, profile, &profile->processes[i]);
	return !reason ||
	       fail(error, "metric '%s' was not measured. %s", metrics[metric].option, reason);
}

void totals_add(struct totals *sum, const struct totals *term, int sign)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		if (metrics[metric].home != HOME_LEAKS)
			value_add(field_of(sum, metric), *field_of(term, metric), sign);
	}
}

void site_add(struct profile_site *sum, const struct profile_site *term, int sign)
{
	totals_add(&sum->totals, &term->totals, sign);
	leaks_add(&sum->leaks, &term->leaks, sign);
	sum->watched &= term->watched;
}

void totals_keep_measured(struct totals *totals, const struct profile *profile,
			  const struct profile_process *process, const struct profile_site *site)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		if (metrics[metric].home != HOME_LEAKS &&
		    !metric_is_measured(metric, profile, process, site))
			*field_of(totals, metric) = 0;
	}
}
