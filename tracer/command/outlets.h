// The outputs that the options ask for, as a set: the log, the trace, the report and the
// suppressions.
#pragma once

#include "tracer/command/options.h"
#include "tracer/command/output/format.h"

// The streams are flushed in this order, so that a report follows the log lines that it covers.
enum { OUTLET_LOG, OUTLET_TRACE, OUTLET_REPORT, OUTLET_SUPPRESSIONS, OUTLET_COUNT };

struct outlet {
	struct output_file *output; // NULL if it was not asked for.
	struct sink *sink; // NULL for a report that is written from a profile.
};

// A zeroed struct may be cleared.
struct outlets {
	struct guard *guard;
	struct backlogs *backlogs;
	struct outlet all[OUTLET_COUNT];
	GError *failure; // The first.
};

// Refuses a path that would overwrite an input. Clear `outlets` after a failure too.
bool outlets_open(struct outlets *outlets, const struct options *options, struct model *model,
		  GError **error);
void outlets_clear(struct outlets *outlets);

// The run has begun, with `pid` as its first process.
void outlets_begin(struct outlets *outlets, pid_t pid);
void outlets_consume(struct outlets *outlets, const struct event *event);
// Flushes the sinks, or with `final` finishes them, and then flushes the streams beneath them.
void outlets_flush(struct outlets *outlets, bool final);
void outlets_flush_streams(struct outlets *outlets);

// Takes *error.
void outlets_keep_failure(struct outlets *outlets, GError **error);
// Fails if any output has.
bool outlets_check(const struct outlets *outlets, GError **error);

bool outlets_stream_to_terminal(const struct outlets *outlets);
void outlets_print_saved(const struct outlets *outlets, FILE *out);
