// Builds and releases sections and their rows.
#include "tracer/command/findings/section.h"

#include <math.h>

#include "tracer/base/text.h"

static void finding_free(void *item)
{
	struct finding *row = item;
	g_free(row->title);
	g_free(row->remark);
	g_clear_pointer(&row->path, g_array_unref);
	g_clear_pointer(&row->sites, g_array_unref);
	g_ptr_array_unref(row->details);
	g_ptr_array_unref(row->callers);
	g_free(row);
}

static struct finding *add_finding(GPtrArray *list, bool is_caller)
{
	struct finding *row = g_new(struct finding, 1);
	*row = (struct finding){ .stack.allocator = NO_ID,
				 .details = g_ptr_array_new_with_free_func(finding_free),
				 .callers = g_ptr_array_new_with_free_func(finding_free),
				 .is_caller = is_caller };
	g_ptr_array_add(list, row);
	return row;
}

struct section *section_new(const struct section_kind *kind, struct finder *finder,
			    const struct profile_process *process)
{
	struct section *section = g_new(struct section, 1);
	*section = (struct section){ .kind = kind,
				     .finder = finder,
				     .process = process,
				     .title = g_strdup(kind->title),
				     .limit = finder->settings.top ?: kind->rows,
				     .rows = g_ptr_array_new_with_free_func(finding_free) };
	return section;
}

void section_free(struct section *section)
{
	g_ptr_array_unref(section->rows);
	g_free(section->title);
	g_free(section);
}

struct finding *section_add_row(struct section *section)
{
	return add_finding(section->rows, false);
}

struct finding *finding_add_detail(struct finding *row)
{
	return add_finding(row->details, false);
}

struct finding *finding_add_caller(struct finding *row)
{
	return add_finding(row->callers, true);
}

G_GNUC_PRINTF(2, 0) static void append_safely(char **text, const char *format, va_list arguments)
{
	g_autofree char *addition = g_strdup_vprintf(format, arguments);
	GString *joined = g_string_new(*text);
	text_append_safe(joined, addition);
	g_free(*text);
	*text = g_string_free(joined, false);
}

void section_set_title(struct section *section, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_clear_pointer(&section->title, g_free);
	append_safely(&section->title, format, arguments);
	va_end(arguments);
}

void finding_add_title(struct finding *row, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	append_safely(&row->title, format, arguments);
	va_end(arguments);
}

void finding_add_remark(struct finding *row, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	append_safely(&row->remark, format, arguments);
	va_end(arguments);
}

static struct quantity with_sign(const struct profile *profile, int64_t value,
				 struct quantity plain)
{
	struct quantity result = { "+" };
	g_strlcat(result.text, plain.text, sizeof(result.text));
	return profile->base && value > 0 ? result : plain;
}

struct quantity show_size(const struct profile *profile, int64_t bytes)
{
	return with_sign(profile, bytes, units_size(bytes));
}

struct quantity show_count(const struct profile *profile, int64_t count)
{
	return with_sign(profile, count, units_count(count));
}

struct quantity show_counted(const struct profile *profile, int64_t count, const char *noun)
{
	struct quantity result;
	g_snprintf(result.text, sizeof(result.text), "%s %s%s", show_count(profile, count).text,
		   noun, magnitude(count) == 1 ? "" : "s");
	return result;
}

static struct quantity show(const struct profile *profile, enum figure_unit unit, int64_t value)
{
	struct quantity result = { "<1%" };
	switch (unit) {
	case UNIT_COUNT:
		return show_count(profile, value);
	case UNIT_BYTES:
		return show_size(profile, value);
	case UNIT_BYTES_PER_SECOND:
		g_snprintf(result.text, sizeof(result.text), "%s/s",
			   show_size(profile, value).text);
		break;
	case UNIT_NANOSECONDS:
		return units_duration((uint64_t)value);
	case UNIT_PERCENT:
		if (value)
			g_snprintf(result.text, sizeof(result.text), "%s%%",
				   units_count(value).text);
		break;
	}
	return result;
}

void finding_add_figure(const struct section *section, struct finding *row,
			const struct measure *measure, int64_t value)
{
	g_assert(row->figure_count < MAX_FIGURES);
	row->figures[row->figure_count++] =
		(struct figure){ measure, value,
				 show(section->finder->profile, measure->unit, value) };
}

void finding_add_metric(const struct section *section, struct finding *row, enum metric metric,
			const struct profile_site *site)
{
	finding_add_figure(section, row, &metrics[metric].measure, metric_value(metric, site));
}

void finding_add_share(const struct section *section, struct finding *row, int64_t part,
		       int64_t whole)
{
	static const struct measure share = { "percent", "Share", UNIT_PERCENT, NULL };
	double percent = whole > 0 ? MIN(100 * (double)part / (double)whole, 100) : 0;
	if (!section->finder->profile->base)
		finding_add_figure(section, row, &share, percent < 1 ? 0 : lround(percent));
}

void finding_add_with_share(const struct section *section, struct finding *row, enum metric metric,
			    const struct profile_site *site)
{
	const struct profile_process *process = section->process;
	finding_add_metric(section, row, metric, site);
	finding_add_share(section, row, metric_value(metric, site),
			  metric_of(metric, &process->totals, &process->leaks));
}

void finding_add_accesses(const struct section *section, struct finding *row, int64_t loads,
			  int64_t stores)
{
	finding_add_figure(section, row, &metrics[METRIC_LOADS].measure, loads);
	finding_add_figure(section, row, &metrics[METRIC_STORES].measure, stores);
}

void add_once(GPtrArray *list, const char *text)
{
	if (!g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL))
		g_ptr_array_add(list, (void *)text);
}
