// Cuts the accessed pages into a few bands, so that the chart's size does not follow the heap's.
#include "tracer/command/export/html_heat.h"

#include "tracer/command/heap/heat_log.h"
#include "tracer/command/profile/patterns.h"

enum { MAX_BANDS = 64 };

// `pages` holds the addresses of those that the report lists, in order.
static void put_span(struct json_writer *json, const struct heat_span *span, const GArray *pages,
		     guint pages_per_band)
{
	const uint64_t *addresses = (void *)pages->data;
	const struct heat_run *run = span->runs;
	size_t runs_left = span->run_count;
	json_open(json, NULL, '[');
	json_number(json, NULL, (int64_t)span->time);
	json_number(json, NULL, (int64_t)span_pages(span));
	for (guint first = 0; first < pages->len; first += pages_per_band) {
		uint64_t heat = 0;
		for (guint i = first; i < MIN(first + pages_per_band, pages->len); i++) {
			for (; runs_left &&
			       run->page + (uint64_t)run->count * HEAP_PAGE_SIZE <= addresses[i];
			     runs_left--)
				run++;
			if (runs_left && run->page <= addresses[i])
				heat += run->heat / run->count;
		}
		json_number(json, NULL, (int64_t)heat);
	}
	json_close(json, ']');
}

void html_put_heat(struct json_writer *json, const struct profile_process *process)
{
	g_autoptr(GArray) pages = g_array_new(false, false, sizeof(uint64_t));
	for (size_t i = 0; i < process->page_count; i++) {
		if (page_is_in_focus(process, &process->pages[i]))
			g_array_append_val(pages, process->pages[i].address);
	}
	guint pages_per_band = (pages->len + MAX_BANDS - 1) / MAX_BANDS;
	json_open(json, "bands", '[');
	for (guint first = 0; first < pages->len; first += pages_per_band) {
		const guint ends[] = { first, MIN(first + pages_per_band, pages->len) - 1 };
		json_open(json, NULL, '[');
		for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
			json_number(json, NULL,
				    (int64_t)(g_array_index(pages, uint64_t, ends[i]) /
					      HEAP_PAGE_SIZE));
		json_close(json, ']');
	}
	json_close(json, ']');
	json_open(json, "spans", '[');
	for (size_t i = 0; i < process->span_count; i++)
		put_span(json, &process->spans[i], pages, pages_per_band);
	json_close(json, ']');
}
