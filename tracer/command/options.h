// The command line.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "tracer/command/ci/fail_on.h"
#include "tracer/command/profile/metric.h"
#include "tracer/protocol/tracing_options.h"

// These options say what to make of the events. A path is NULL for stderr and "-" for stdout.
struct report_options {
	const char *output;
	const struct format *format;
	enum metric metric;
	unsigned top; // 0 for each section's own default.
	bool log;
	const char *log_path;
	const char *record; // NULL if not recording.
	const char *base; // NULL if not comparing.
	bool lists_pages;
	GPtrArray *focus; // Of globs.
	GPtrArray *hide; // Of globs.
	GPtrArray *suppressions; // Of paths.
	const char *write_suppressions; // NULL if none are to be written.
	struct fail_on fail_on;
	int failure_status; // The exit status when the run fails on one of those.
};

enum action { ACTION_TRACE, ACTION_READ, ACTION_HELP, ACTION_VERSION };

struct options {
	enum action action;
	struct tracing_options tracing;
	struct report_options report;
	GPtrArray *traces; // Of paths to read.
};

// Strings are borrowed from `argv`. Release *ret with options_clear(), also after a failure.
bool options_parse(int argc, char **argv, struct options *ret, GError **error);
void options_clear(struct options *options);
void options_print_help(FILE *out);
