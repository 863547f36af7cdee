// The ptrace-mtrace command: from the command line to an exit status.
//
// The traced program inherits this process's signal state and environment, so nothing here may
// change them, or start a thread, before live_trace().
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tracer/base/error.h"
#include "tracer/base/own_stack.h"
#include "tracer/base/text.h"
#include "tracer/command/analysis.h"
#include "tracer/command/collect/live.h"
#include "tracer/command/options.h"

#define VERSION "0.1.0"

// Prints and clears *error. A message may quote paths and names, which may hold any bytes.
static void complain(GError **error)
{
	g_auto(GStrv) lines = g_strsplit((*error)->message, "\n", -1);
	for (char **line = lines; *line; line++) {
		g_autofree char *safe = text_safe(*line);
		fprintf(stderr, "%s%s\n", line == lines ? "ptrace-mtrace: " : "", safe);
	}
	g_clear_error(error);
}

static int failure(GError **error)
{
	complain(error);
	return EXIT_TRACER_FAILED;
}

static int finish(const struct options *options, struct analysis *analysis, int status)
{
	GError *error = NULL;
	enum judgement judgement;
	if (!analysis_finish(analysis, &judgement, &error))
		return failure(&error);
	fputs(analysis_warnings(analysis), stderr);
	if (isatty(STDERR_FILENO))
		analysis_print_saved(analysis, stderr);
	if (judgement == JUDGED_CLEAN)
		return status;
	return judgement == JUDGED_FAILED ? options->report.failure_status : EXIT_TRACER_FAILED;
}

static int trace_live(const struct options *options, struct analysis *analysis)
{
	GError *error = NULL;
	int status;
	if (live_trace(&options->tracing, analysis, &status, &error))
		return finish(options, analysis, status);
	// What was seen before the failure is still worth a report.
	finish(options, analysis, status);
	complain(&error);
	bool not_run = status == EXIT_NOT_FOUND || status == EXIT_CANNOT_RUN;
	if (not_run && options->report.log && !options->report.log_path)
		fputs("To name the log's file, write --log=PATH.\n", stderr);
	return status;
}

static int read_traces(const struct options *options, struct analysis *analysis)
{
	// A failed write is then an error with a message, as it is while tracing.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	GError *error = NULL;
	return analysis_read_traces(analysis, &error) ? finish(options, analysis, 0)
						      : failure(&error);
}

static int analyse(void *argument)
{
	const struct options *options = argument;
	GError *error = NULL;
	struct analysis *analysis = analysis_new(options, &error);
	if (!analysis)
		return failure(&error);
	int status = options->action == ACTION_READ ? read_traces(options, analysis)
						    : trace_live(options, analysis);
	analysis_destroy(analysis);
	return status;
}

static int describe_self(enum action action)
{
	if (action == ACTION_HELP)
		options_print_help(stdout);
	else
		puts("ptrace-mtrace " VERSION);
	if (fflush(stdout) == 0)
		return 0;
	GError *error = NULL;
	fail_errno(&error, "cannot write to standard output");
	return failure(&error);
}

int main(int argc, char **argv)
{
	GError *error = NULL;
	__attribute__((cleanup(options_clear))) struct options options;
	if (!options_parse(argc, argv, &options, &error)) {
		complain(&error);
		fputs("Try 'ptrace-mtrace --help'.\n", stderr);
		return EXIT_TRACER_FAILED;
	}
	if (options.action == ACTION_HELP || options.action == ACTION_VERSION)
		return describe_self(options.action);
	return run_with_usual_stack(analyse, &options);
}
