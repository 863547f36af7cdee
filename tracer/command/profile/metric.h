// Every figure that is kept for a site, described once.
//
// Sums, differences, the JSON, the page, --metric and pprof all read the table in metric.c. A new
// counter takes a field of struct totals, a name in enum metric, a row of that table, and the code
// that fills the field in profile_build.c.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct leaks;
struct profile;
struct profile_process;
struct profile_site;

// This holds the counters of a site or of a process. Each of them adds up over sites.
struct totals {
	int64_t allocations;
	int64_t frees;
	int64_t bytes_allocated;
	int64_t peak_bytes; // A site's is what it held at its process's peak.
	int64_t live_blocks;
	int64_t live_bytes;
	int64_t loads;
	int64_t stores;
	int64_t bytes_loaded;
	int64_t bytes_stored;
	int64_t discount; // See heat_of().
	int64_t growth; // Bytes per second, if the live bytes rose steadily to the end; else 0.
	int64_t temporaries; // The blocks that were freed before their thread's next allocation.
	int64_t cold_bytes; // The live bytes on pages where no access to their site was counted.
	int64_t pinned_pages; // The nearly empty pages that the live blocks keep in use.
};

enum metric {
	METRIC_ALLOCATED, // The default of --metric.
	METRIC_ALLOCATIONS,
	METRIC_FREES,
	METRIC_PEAK,
	METRIC_LIVE,
	METRIC_LIVE_BLOCKS,
	METRIC_LOST,
	METRIC_LOST_BLOCKS,
	METRIC_LOADS,
	METRIC_STORES,
	METRIC_BYTES_LOADED,
	METRIC_BYTES_STORED,
	METRIC_DISCOUNT,
	METRIC_GROWTH,
	METRIC_PINNED_PAGES,
	METRIC_TEMPORARIES,
	METRIC_COLD,
	METRIC_COUNT,
};

enum figure_unit { UNIT_COUNT, UNIT_BYTES, UNIT_BYTES_PER_SECOND, UNIT_NANOSECONDS, UNIT_PERCENT };

// What a figure is called, and how it is written.
struct measure {
	const char *key; // In the JSON and in the page's data.
	const char *title; // Above a column.
	enum figure_unit unit;
	const char *noun; // What follows a count in the text, in the singular. It may be NULL.
};

// What must have been measured for a metric to have a value.
enum evidence { EVIDENCE_CALLS, EVIDENCE_ACCESSES, EVIDENCE_LEAK_CHECK };

// Where the JSON has a metric.
enum metric_home {
	HOME_TOTALS, // In the `totals` of sites and of processes.
	HOME_SITE, // In each site itself.
	HOME_LEAKS, // Nowhere, since it is derived from `leaks`.
};

struct metric_info {
	struct measure measure;
	size_t offset; // In struct totals, or with HOME_LEAKS in struct amount.
	const char *option; // The word for --metric, or NULL.
	enum evidence evidence;
	enum metric_home home;
	bool uncompared; // It has no meaning in a difference between runs.
	bool graphed; // The page's flame graph offers it.
};

extern const struct metric_info metrics[METRIC_COUNT];

// The error lists the names.
bool metric_parse(const char *name, enum metric *ret, GError **error);

int64_t metric_of(enum metric metric, const struct totals *totals, const struct leaks *leaks);
int64_t metric_value(enum metric metric, const struct profile_site *site);

// Returns NULL if the process has the metric, and otherwise a sentence that says why not.
const char *metric_why_unmeasured(enum metric metric, const struct profile *profile,
				  const struct profile_process *process);
// Returns whether the metric has a value for the site, or with a NULL site for the process.
bool metric_is_measured(enum metric metric, const struct profile *profile,
			const struct profile_process *process, const struct profile_site *site);
// Returns whether any process measured it. The error says why none did.
bool metric_check_measured(enum metric metric, const struct profile *profile, GError **error);

// Adds `sign` times each counter of `term` to `sum`.
void totals_add(struct totals *sum, const struct totals *term, int sign);
// Does the same for all the figures of a site. The sum stays watched only if the term is.
void site_add(struct profile_site *sum, const struct profile_site *term, int sign);
// Sets to 0 the counters that have no value for the site, or with a NULL site for the process.
void totals_keep_measured(struct totals *totals, const struct profile *profile,
			  const struct profile_process *process, const struct profile_site *site);
