// Scales a series of values to a row of glyphs.
#include "tracer/command/findings/charts.h"

#include <math.h>

#include "tracer/command/heap/heat_log.h"

enum { CHART_WIDTH = 60, NARROW_CHART_WIDTH = 24 };

#define BARS "_▁▂▃▄▅▆▇█"

typedef double item_value(const struct profile_process *process, size_t index);

// A column shows the largest of the items that it covers. Only 0 gets the first of the glyphs.
static char *chart_of(const struct profile_process *process, item_value *value_of, size_t count,
		      size_t width, const char *glyphs)
{
	double values[CHART_WIDTH] = { 0 };
	double highest = 0;
	size_t columns = MIN(count, width);
	for (size_t i = 0; i < count; i++) {
		size_t column = i * columns / count;
		values[column] = fmax(values[column], value_of(process, i));
		highest = fmax(highest, values[column]);
	}
	GString *chart = g_string_new(NULL);
	double top_level = (double)g_utf8_strlen(glyphs, -1) - 1;
	for (size_t i = 0; i < columns; i++) {
		long level = values[i] > 0 ? lround(ceil(values[i] / highest * top_level)) : 0;
		g_string_append_unichar(chart,
					g_utf8_get_char(g_utf8_offset_to_pointer(glyphs, level)));
	}
	return g_string_free(chart, false);
}

static double sample_peak(const struct profile_process *process, size_t index)
{
	return (double)process->timeline[index].peak_bytes;
}

char *chart_of_heap(const struct profile_process *process)
{
	return chart_of(process, sample_peak, process->sample_count, CHART_WIDTH, BARS);
}

static double pages_in_span(const struct profile_process *process, size_t index)
{
	return (double)span_pages(&process->spans[index]);
}

char *chart_of_working_set(const struct profile_process *process)
{
	return chart_of(process, pages_in_span, process->span_count, NARROW_CHART_WIDTH, BARS);
}

// Accesses are very uneven, so the shades follow their square root.
static double page_heat(const struct profile_process *process, size_t index)
{
	return sqrt((double)HEAT(&process->pages[index]));
}

char *chart_of_page_heat(const struct profile_process *process)
{
	return chart_of(process, page_heat, process->page_count, CHART_WIDTH, " ·░▒▓█");
}
