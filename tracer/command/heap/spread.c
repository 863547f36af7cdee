// Grows the counts of a spread, and reads the median from them.
#include "tracer/command/heap/spread.h"

#include <string.h>

void spread_widen(struct spread *spread, uint64_t value, uint64_t earlier)
{
	if (!earlier) {
		spread->min = spread->max = value;
		return;
	}
	unsigned old_first = spread_class(spread->min);
	unsigned old_count = spread_class(spread->max) - old_first + 1;
	spread->min = MIN(spread->min, value);
	spread->max = MAX(spread->max, value);
	unsigned first = spread_class(spread->min);
	unsigned count = spread_class(spread->max) - first + 1;
	if (count == old_count)
		return;
	uint64_t *counts = g_new0(uint64_t, count);
	memcpy(counts + (old_first - first), spread->counts ?: &earlier,
	       old_count * sizeof(*counts));
	g_free(spread->counts);
	spread->counts = counts;
}

void spread_clear(struct spread *spread)
{
	g_clear_pointer(&spread->counts, g_free);
}

void spread_sum_add(struct spread_sum *sum, const struct spread *spread, uint64_t count)
{
	if (!count)
		return;
	sum->min = sum->count ? MIN(sum->min, spread->min) : spread->min;
	sum->max = MAX(sum->max, spread->max);
	sum->count += count;
	unsigned first = spread_class(spread->min);
	for (unsigned i = first; i <= spread_class(spread->max); i++)
		sum->counts[i] += spread->counts ? spread->counts[i - first] : count;
}

uint64_t spread_sum_median(const struct spread_sum *sum)
{
	unsigned power = spread_class(sum->min);
	for (uint64_t below = 0; power < spread_class(sum->max); power++) {
		below += sum->counts[power];
		if (below >= sum->count - below)
			break;
	}
	// The lowest class holds both 0 and 1, and any other is taken at its middle.
	uint64_t middle = power ? UINT64_C(3) << (power - 1) : 0;
	return CLAMP(middle, sum->min, sum->max);
}
