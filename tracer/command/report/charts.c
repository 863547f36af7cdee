// One-line charts of the heap over time and of accesses over pages.
#include "tracer/command/report/charts.h"

#include <math.h>

enum { CHART_WIDTH = 60 };

typedef double item_value(const struct profile_process *process, size_t index);

// A column shows the largest of the items that it covers. Only 0 gets the first of the glyphs.
static void print_chart(struct printer *printer, const struct profile_process *process,
			item_value *value_of, size_t count, const char *glyphs)
{
	double values[CHART_WIDTH] = { 0 };
	double highest = 0;
	size_t columns = MIN(count, CHART_WIDTH);
	for (size_t i = 0; i < count; i++) {
		size_t column = i * columns / count;
		values[column] = fmax(values[column], value_of(process, i));
		highest = fmax(highest, values[column]);
	}
	g_autoptr(GString) chart = g_string_new(NULL);
	double top_level = (double)g_utf8_strlen(glyphs, -1) - 1;
	for (size_t i = 0; i < columns; i++) {
		long level = values[i] > 0 ? lround(ceil(values[i] / highest * top_level)) : 0;
		g_string_append_unichar(chart,
					g_utf8_get_char(g_utf8_offset_to_pointer(glyphs, level)));
	}
	print(printer, STYLE_NAME, "%s", chart->str);
}

static double sample_peak(const struct profile_process *process, size_t index)
{
	return (double)process->timeline[index].peak_bytes;
}

void print_sparkline(struct printer *printer, const struct profile_process *process)
{
	print_chart(printer, process, sample_peak, process->sample_count, "_▁▂▃▄▅▆▇█");
}

// Accesses are very uneven, so the shades follow their square root.
static double page_heat(const struct profile_process *process, size_t index)
{
	return sqrt((double)HEAT(&process->pages[index]));
}

void print_heat_strip(struct printer *printer, const struct profile_process *process)
{
	print_chart(printer, process, page_heat, process->page_count, " ·░▒▓█");
}
