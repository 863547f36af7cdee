// Joins spans as a trace grows. A page that is in two of them is in their union once, so the
// working set of a joined span is exact.
#include "tracer/command/heap/heat_log.h"

#include "tracer/protocol/page_heat.h"

// A reading comes a little after the multiple of the length at which it was due.
static uint64_t ordinal_of(uint64_t time, uint64_t length)
{
	return time / length + (time % length > length / 4);
}

static struct heat_span join(const struct heat_span *spans, size_t count)
{
	if (count == 1)
		return *spans;
	struct page_heat *heat = page_heat_new();
	for (size_t i = 0; i < count; i++) {
		page_heat_add_runs(heat, spans[i].runs, spans[i].run_count);
		g_free((void *)spans[i].runs);
	}
	GArray *runs = page_heat_runs(heat, NULL);
	page_heat_free(heat);
	struct heat_span joined = { spans[count - 1].time, .run_count = runs->len };
	joined.runs = (void *)g_array_free(runs, false);
	return joined;
}

void heat_log_add(struct heat_log *log, const struct heat_span *span)
{
	if (!log->spans)
		log->spans = g_array_new(false, false, sizeof(struct heat_span));
	struct heat_span copy = { MIN(span->time, INT64_MAX),
				  g_memdup2(span->runs, span->run_count * sizeof(*span->runs)),
				  span->run_count };
	if (log->spans->len)
		copy.time =
			MAX(copy.time,
			    g_array_index(log->spans, struct heat_span, log->spans->len - 1).time);
	struct heat_span *spans = (void *)g_array_append_val(log->spans, copy)->data;
	uint64_t length = span_length(copy.time);
	guint count = 0;
	for (guint first = 0, end = 0; first < log->spans->len; first = end) {
		while (end < log->spans->len &&
		       ordinal_of(spans[end].time, length) == ordinal_of(spans[first].time, length))
			end++;
		spans[count++] = join(spans + first, end - first);
	}
	g_array_set_size(log->spans, count);
}

void heat_log_clear(struct heat_log *log)
{
	for (guint i = 0; log->spans && i < log->spans->len; i++)
		g_free((void *)g_array_index(log->spans, struct heat_span, i).runs);
	g_clear_pointer(&log->spans, g_array_unref);
}

uint64_t span_pages(const struct heat_span *span)
{
	uint64_t pages = 0;
	for (size_t i = 0; i < span->run_count; i++)
		pages += span->runs[i].count;
	return pages;
}
