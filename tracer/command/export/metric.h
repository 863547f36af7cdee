// The ways to weigh a site.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/profile/profile.h"

enum metric {
	METRIC_ALLOCATED, // The default of --metric.
	METRIC_ALLOCATIONS,
	METRIC_PEAK,
	METRIC_LIVE,
	METRIC_LIVE_BLOCKS,
	METRIC_LOST,
	METRIC_LOST_BLOCKS,
	METRIC_LOADS,
	METRIC_STORES,
	METRIC_COUNT,
};

// As --metric spells it.
const char *metric_name(enum metric metric);
// The error lists the names.
bool metric_parse(const char *name, enum metric *ret, GError **error);

// Whether any process measured it. The error says why none did.
bool metric_check_measured(enum metric metric, const struct profile *profile, GError **error);
int64_t metric_value(enum metric metric, const struct profile_site *site);
