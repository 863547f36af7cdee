// How a site's sizes or lifetimes are spread: their exact bounds, and a count for each power of
// two.
//
// Counts exist only for the powers between the bounds, and none at all while one power holds every
// value. So a site whose blocks are all alike takes no memory beyond this structure.
#pragma once

#include <glib.h>
#include <stdint.h>

enum { SPREAD_CLASSES = 64 };

struct spread {
	uint64_t min;
	uint64_t max;
	uint64_t *counts; // From the class of `min` to that of `max`, or NULL if they are the same.
};

static inline unsigned spread_class(uint64_t value)
{
	return SPREAD_CLASSES - 1 - (unsigned)__builtin_clzll(value | 1);
}

// This is the slow path of spread_add().
void spread_widen(struct spread *spread, uint64_t value, uint64_t earlier);
void spread_clear(struct spread *spread);

// The caller keeps the number of `earlier` values. A zeroed spread is empty.
static inline void spread_add(struct spread *spread, uint64_t value, uint64_t earlier)
{
	if (G_UNLIKELY(value < spread->min || value > spread->max))
		spread_widen(spread, value, earlier);
	if (spread->counts)
		spread->counts[spread_class(value) - spread_class(spread->min)]++;
}

// This holds several spreads together. Zeroed is empty.
struct spread_sum {
	uint64_t count;
	uint64_t min;
	uint64_t max;
	uint64_t counts[SPREAD_CLASSES];
};

void spread_sum_add(struct spread_sum *sum, const struct spread *spread, uint64_t count);
// The result lies between the bounds, and within a factor of 1.5 of the true median.
uint64_t spread_sum_median(const struct spread_sum *sum);
