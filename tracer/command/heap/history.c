// Closes and merges the spans of the timeline, and judges growth from their censuses.
#include "tracer/command/heap/history.h"

#include <stdlib.h>

#include "tracer/base/order.h"

enum {
	FIRST_SPAN = 1 << 14, // Nanoseconds.
	SPANS_PER_CENSUS = 32,
	MAX_CENSUSES = 12,
	MAX_SAMPLES = SPANS_PER_CENSUS * MAX_CENSUSES,
};

void history_init(struct history *history, uint64_t start)
{
	*history = (struct history){
		.start = start,
		.span = FIRST_SPAN,
		.span_end = start + FIRST_SPAN,
		.samples = g_array_new(FALSE, FALSE, sizeof(struct history_sample)),
		.censuses = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
	};
}

void history_clear(struct history *history)
{
	g_array_unref(history->samples);
	g_ptr_array_unref(history->censuses);
}

static GArray *take_census(const GArray *owners)
{
	GArray *census = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), owners->len);
	g_array_set_size(census, owners->len);
	for (guint i = 0; i < owners->len; i++)
		g_array_index(census, uint64_t, i) =
			g_array_index(owners, struct owner, i).live_bytes;
	return census;
}

static void double_span(struct history *history)
{
	struct history_sample *samples = (void *)history->samples->data;
	for (size_t i = 0; i < MAX_SAMPLES / 2; i++) {
		int64_t peak = MAX(samples[2 * i].peak_bytes, samples[2 * i + 1].peak_bytes);
		samples[i] = samples[2 * i + 1];
		samples[i].peak_bytes = peak;
	}
	g_array_set_size(history->samples, MAX_SAMPLES / 2);
	for (guint i = 0; i < MAX_CENSUSES / 2; i++)
		g_ptr_array_remove_index(history->censuses, i);
	history->span *= 2;
}

void history_advance(struct history *history, uint64_t time, uint64_t live_bytes,
		     const GArray *owners)
{
	g_autoptr(GArray) census = NULL;
	while (history->span_end <= MIN(time, INT64_MAX)) {
		struct history_sample sample = { history->span_end, (int64_t)live_bytes,
						 (int64_t)history->span_peak };
		g_array_append_val(history->samples, sample);
		history->span_peak = live_bytes;
		if (history->samples->len % SPANS_PER_CENSUS == 0) {
			census = census ? census : take_census(owners);
			g_ptr_array_add(history->censuses, g_array_ref(census));
		}
		if (history->samples->len == MAX_SAMPLES)
			double_span(history);
		history->span_end += history->span;
	}
}

static uint64_t bytes_in_census(const GArray *census, const uint32_t *indexes, size_t count)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < count; i++)
		bytes += indexes[i] < census->len ? g_array_index(census, uint64_t, indexes[i]) : 0;
	return bytes;
}

static int compare_gains(const void *left, const void *right)
{
	return ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

// Growth is the median gain between censuses, so one large step, such as filling a pool, adds
// nothing. It is steady if most intervals gain, few lose, and the gains have not stopped.
int64_t history_growth(const struct history *history, const GArray *owners, const uint32_t *indexes,
		       size_t count)
{
	size_t intervals = history->censuses->len;
	uint64_t now = 0;
	for (size_t i = 0; i < count; i++)
		now += g_array_index(owners, struct owner, indexes[i]).live_bytes;
	if (!now || intervals < MAX_CENSUSES / 2)
		return 0;

	int64_t gains[MAX_CENSUSES];
	uint64_t levels[MAX_CENSUSES + 1] = { 0 };
	size_t losses = 0;
	for (size_t i = 0; i < intervals; i++) {
		levels[i + 1] = bytes_in_census(history->censuses->pdata[i], indexes, count);
		gains[i] = (int64_t)(levels[i + 1] - levels[i]);
		losses += gains[i] < 0;
	}
	if (losses > intervals / 8 || now <= levels[intervals - 1])
		return 0;
	qsort(gains, intervals, sizeof(*gains), compare_gains);
	double seconds = (double)history->span * SPANS_PER_CENSUS / 1e9;
	int64_t median = gains[(intervals - 1) / 2];
	return median > 0 ? (int64_t)CLAMP((double)median / seconds, 1, 1e18) : 0;
}
