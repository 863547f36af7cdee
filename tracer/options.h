// The command line.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "tracer/event/event.h"
#include "tracer/export/metric.h"

enum { EXIT_TRACER_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct custom_allocator {
	enum allocator_kind kind;
	char *name;
};

// What to trace, and how.
struct tracing_options {
	char **command; // NULL unless launching.
	pid_t attach; // 0 unless attaching.
	enum trace_mode mode;
	uint64_t duration; // Nanoseconds, or 0.
	uint64_t interval; // Nanoseconds, or 0.
	GPtrArray *watch_patterns; // Of char *.
	uint64_t min_size;
	GArray *allocators; // Of struct custom_allocator.
	uint32_t depth;
	bool follow;
	bool force;
	bool streaming; // Events are written as they come: keep counters and thread names fresh.
};

// What to make of the events. A path is NULL for stderr and "-" for stdout.
struct report_options {
	const char *output;
	const struct format *format;
	enum metric metric;
	unsigned top; // 0 for each section's own default.
	bool log;
	const char *log_path;
	const char *record; // NULL if not recording.
	const char *base; // NULL if not comparing.
	GPtrArray *suppressions; // Of paths.
	int leak_exit_code; // 0 if leaks leave the exit status alone.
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
