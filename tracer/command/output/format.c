// The table of output formats, and the calls that pick a row of it and write through that row.
#include "tracer/command/output/format.h"

#include <string.h>

#include "tracer/base/error.h"
#include "tracer/command/export/ctf.h"
#include "tracer/command/export/folded.h"
#include "tracer/command/export/heaptrack.h"
#include "tracer/command/export/html.h"
#include "tracer/command/export/mtrace.h"
#include "tracer/command/export/pprof.h"
#include "tracer/command/report/json.h"
#include "tracer/command/report/text_report.h"

static bool wants_color(const struct output_file *output)
{
	const char *refusal = g_getenv("NO_COLOR");
	return output_is_terminal(output) && !(refusal && *refusal) &&
	       g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static long choose_width(const struct output_file *output)
{
	enum { NARROWEST = 60, WIDEST = 1000 };
	guint64 columns;
	if (!g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, G_MAXINT, &columns, NULL))
		columns = output_columns(output) ?: TEXT_WIDTH;
	return (long)CLAMP(columns, NARROWEST, WIDEST);
}

static bool write_text(const struct profile *profile, struct format_settings settings,
		       const struct output_file *output, G_GNUC_UNUSED GError **error)
{
	report_text(
		profile,
		(struct text_settings){ settings.top, wants_color(output), choose_width(output) },
		output_stream(output));
	return true;
}

static bool write_folded(const struct profile *profile, struct format_settings settings,
			 const struct output_file *output, GError **error)
{
	return export_folded(profile, settings.metric, output_stream(output), error);
}

static const struct format formats[] = {
	{ "text", .annotated = true, .appendable = true, .write_with_settings = write_text },
	{ "json", ".json", .annotated = true, .appendable = true, .write = report_json },
	{ "html", ".html", .annotated = true, .write = export_html },
	{ "pprof", ".pb.gz", OUTPUT_BINARY, .write = export_pprof },
	{ "folded", ".folded", .weighted = true, .write_with_settings = write_folded },
	{ "ctf", .kind = OUTPUT_DIRECTORY, .directory_sink = ctf_sink_new },
	{ "heaptrack", .stream_sink = heaptrack_sink_new },
	{ "mtrace", .stream_sink = mtrace_sink_new },
};

const struct format *format_by_name(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	}
	g_autofree char *names = format_names();
	fail(error, "'%s' is not one of %s", name, names);
	return NULL;
}

const struct format *format_for_path(const char *path)
{
	for (size_t i = 0; path && i < G_N_ELEMENTS(formats); i++) {
		if (formats[i].suffix && g_str_has_suffix(path, formats[i].suffix))
			return &formats[i];
	}
	return &formats[0];
}

char *format_names(void)
{
	GString *names = g_string_new(NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", formats[i].name);
	return g_string_free(names, false);
}

bool format_follows_events(const struct format *format)
{
	return format->stream_sink || format->directory_sink;
}

struct sink *format_open_sink(const struct format *format, struct model *model,
			      const struct output_file *output)
{
	if (format->directory_sink)
		return format->directory_sink(model, output_directory(output));
	return format->stream_sink(model, output_stream(output));
}

bool format_write(const struct format *format, const struct profile *profile,
		  struct format_settings settings, const struct output_file *output, GError **error)
{
	if (format->write_with_settings)
		return format->write_with_settings(profile, settings, output, error);
	format->write(profile, output_stream(output));
	return true;
}
