// Opens the outputs, passes events to those that follow them, and keeps the first failure.
#include "tracer/command/outlets.h"

#include <string.h>

#include "tracer/base/error.h"
#include "tracer/base/text.h"
#include "tracer/command/output/log.h"
#include "tracer/command/trace/writer.h"

void outlets_keep_failure(struct outlets *outlets, GError **error)
{
	if (!outlets->failure)
		outlets->failure = g_steal_pointer(error);
	g_clear_error(error);
}

bool outlets_check(const struct outlets *outlets, GError **error)
{
	return !outlets->failure || fail(error, "%s", outlets->failure->message);
}

static void guard_paths(struct guard *guard, const GPtrArray *paths, const char *role)
{
	for (guint i = 0; i < paths->len; i++)
		guard_add_path(guard, paths->pdata[i], role);
}

static struct guard *guard_inputs(const struct options *options)
{
	struct guard *guard = guard_new();
	guard_paths(guard, options->traces, "a trace being read");
	guard_paths(guard, options->report.suppressions, "a suppression file");
	if (options->report.base)
		guard_add_path(guard, options->report.base, "the base trace");
	guard_add_path(guard, "/proc/self/fd/0", "the standard input");
	char **command = options->tracing.command;
	if (!command)
		return guard;
	g_autofree char *program = g_find_program_in_path(command[0]);
	guard_add_path(guard, program ?: command[0], "the traced program");
	for (char **argument = command + 1; *argument; argument++)
		guard_add_path(guard, *argument, "an argument of the traced program");
	return guard;
}

static bool open_outputs(struct outlets *outlets, const struct report_options *options,
			 GError **error)
{
	const struct output_request requests[OUTLET_COUNT] = {
		[OUTLET_LOG] = { "the log", options->log_path, OUTPUT_TEXT },
		[OUTLET_TRACE] = { "the trace", options->record, OUTPUT_BINARY },
		[OUTLET_REPORT] = { "the report", options->output, options->format->kind },
		[OUTLET_SUPPRESSIONS] = { "the suppressions", options->write_suppressions,
					  OUTPUT_TEXT },
	};
	const bool wanted[OUTLET_COUNT] = { options->log, options->record != NULL, true,
					    options->write_suppressions != NULL };
	for (int i = 0; i < OUTLET_COUNT; i++) {
		if (!wanted[i])
			continue;
		outlets->all[i].output =
			output_open(&requests[i], outlets->guard, outlets->backlogs, error);
		if (!outlets->all[i].output)
			return false;
	}
	return true;
}

static void open_sinks(struct outlets *outlets, const struct format *format, struct model *model)
{
	struct outlet *log = &outlets->all[OUTLET_LOG];
	struct outlet *trace = &outlets->all[OUTLET_TRACE];
	struct outlet *report = &outlets->all[OUTLET_REPORT];
	if (log->output)
		log->sink = log_sink_new(model, output_stream(log->output));
	if (format_follows_events(format))
		report->sink = format_open_sink(format, model, report->output);
	if (trace->output)
		trace->sink = trace_sink_new(model_catalog(model), output_stream(trace->output));
}

bool outlets_open(struct outlets *outlets, const struct options *options, struct model *model,
		  GError **error)
{
	outlets->guard = guard_inputs(options);
	outlets->backlogs = backlogs_new();
	if (!open_outputs(outlets, &options->report, error))
		return false;
	open_sinks(outlets, options->report.format, model);
	return true;
}

void outlets_clear(struct outlets *outlets)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		struct outlet *outlet = &outlets->all[i];
		if (outlet->sink)
			outlet->sink->destroy(outlet->sink);
		output_destroy(outlet->output);
	}
	g_clear_pointer(&outlets->backlogs, backlogs_destroy);
	guard_destroy(outlets->guard);
	g_clear_error(&outlets->failure);
}

void outlets_begin(struct outlets *outlets, pid_t pid)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		if (outlets->all[i].output)
			output_begin(outlets->all[i].output, pid);
	}
}

void outlets_flush_streams(struct outlets *outlets)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		struct output_file *output = outlets->all[i].output;
		GError *error = NULL;
		if (output && !output_flush(output, &error))
			outlets_keep_failure(outlets, &error);
	}
}

void outlets_flush(struct outlets *outlets, bool final)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		struct sink *sink = outlets->all[i].sink;
		if (!sink)
			continue;
		bool (*flush)(struct sink *, GError **) = final ? sink->finish : sink->flush;
		GError *error = NULL;
		if (flush && !flush(sink, &error))
			outlets_keep_failure(outlets, &error);
	}
	outlets_flush_streams(outlets);
}

void outlets_consume(struct outlets *outlets, const struct event *event)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		struct sink *sink = outlets->all[i].sink;
		if (sink)
			sink->consume(sink, event);
	}
}

bool outlets_stream_to_terminal(const struct outlets *outlets)
{
	for (int i = 0; i < OUTLET_COUNT; i++) {
		if (outlets->all[i].sink && output_is_terminal(outlets->all[i].output))
			return true;
	}
	return false;
}

// Returns the path as it would be typed into a shell, or NULL unless `output` is a file.
static char *saved_path(const struct output_file *output)
{
	const char *path = output ? output_path(output) : NULL;
	if (!path)
		return NULL;
	g_autofree char *safe = text_safe(path);
	return strpbrk(safe, " !\"#$&'()*;<>?[\\]`{|}~") ? g_shell_quote(safe) : g_strdup(safe);
}

void outlets_print_saved(const struct outlets *outlets, FILE *out)
{
	g_autofree char *report = saved_path(outlets->all[OUTLET_REPORT].output);
	g_autofree char *trace = saved_path(outlets->all[OUTLET_TRACE].output);
	if (report)
		fprintf(out, "The report is in %s\n", report);
	if (trace)
		fprintf(out, "For other reports of this run: ptrace-mtrace --read %s\n", trace);
}
