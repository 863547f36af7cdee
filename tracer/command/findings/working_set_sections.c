// The lines under the verdict on how much of the heap is in use: over time, and after an attach.

#include "tracer/base/order.h"
#include "tracer/command/findings/charts.h"
#include "tracer/command/findings/section.h"
#include "tracer/command/heap/heat_log.h"

enum { FEWEST_SPANS = 4 };

static void find_working_set(struct section *section)
{
	const struct profile_process *process = section->process;
	size_t count = process->span_count;
	if (count < FEWEST_SPANS)
		return;
	g_autofree uint64_t *sorted = g_new(uint64_t, count);
	for (size_t i = 0; i < count; i++)
		sorted[i] = span_pages(&process->spans[i]);
	qsort(sorted, count, sizeof(*sorted), order_words);
	if (sorted[count - 1] * HEAP_PAGE_SIZE < NOTABLE_BYTES)
		return;
	struct finding *row = section_add_row(section);
	g_autofree char *chart = chart_of_working_set(process);
	finding_add_title(row, "%s", chart);
	finding_add_remark(row, "  working set: median %s, at most %s",
			   units_size((int64_t)(sorted[count / 2] * HEAP_PAGE_SIZE)).text,
			   units_size((int64_t)(sorted[count - 1] * HEAP_PAGE_SIZE)).text);
}

const struct section_kind working_set_section = {
	.id = "working_set",
	.title = "The heap pages accessed in each span of time",
	.label = "in use",
	.layout = LAYOUT_SUMMARY,
	.needs = METRIC_LOADS,
	.find = find_working_set,
};

// Pages that were accessed may since have been returned, so the share is limited to the whole.
static void find_touched(struct section *section)
{
	const struct profile_process *process = section->process;
	int64_t resident = process->resident_bytes;
	if (process->origin != ORIGIN_ATTACH || process->selective || resident <= 0 ||
	    section->finder->profile->base)
		return;
	int64_t touched = MIN((int64_t)process->page_count * HEAP_PAGE_SIZE, resident);
	struct finding *row = section_add_row(section);
	finding_add_share(section, row, touched, resident);
	finding_add_title(row, "%s of the resident heap since the attach: %s of %s",
			  row->figures[0].text.text, units_size(touched).text,
			  units_size(resident).text);
}

const struct section_kind touched_section = {
	.id = "touched",
	.title = "The share of the resident heap that was accessed",
	.label = "touched",
	.layout = LAYOUT_SUMMARY,
	.needs = METRIC_LOADS,
	.find = find_touched,
};
