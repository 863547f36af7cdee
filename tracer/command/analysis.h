// Everything downstream of the event stream: the heap model, the log, the trace file, the reports.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/memory/own_mappings.h"
#include "tracer/command/options.h"
#include "tracer/command/output/backlog.h"
#include "tracer/command/profile/profile.h"
#include "tracer/protocol/event.h"
#include "tracer/protocol/snapshot.h"

struct analysis;

// Reads the base and the suppressions and opens every output, so that mistakes show before the
// program starts. Borrows `options`.
struct analysis *analysis_new(const struct options *options, GError **error);
// Writes the final report, unless no process ever started, and waits until every output has been
// taken. *ret_judgement is that of --fail-on.
bool analysis_finish(struct analysis *analysis, enum judgement *ret_judgement, GError **error);
void analysis_destroy(struct analysis *analysis);

// After analysis_finish(), returns lines on what is missing, if the format has no place to say so,
// and on why the run does not pass --fail-on.
const char *analysis_warnings(const struct analysis *analysis);
// Tells where the report and the trace were saved, if they went to files.
void analysis_print_saved(const struct analysis *analysis, FILE *out);

// Feeds the analysis from the traces of --read.
bool analysis_read_traces(struct analysis *analysis, GError **error);

// An event that makes no sense is dropped, and the report says so.
void analysis_consume(struct analysis *analysis, const struct event *event);
// Does the same for an EVENT_LAYOUT as the supervisor sends it, whose fields are folded and named
// first.
void analysis_consume_layout(struct analysis *analysis, struct event event);

// Finds which live blocks of `process` are reachable, and consumes the verdict. The target waits
// until `release` is called, which returns whether it has held still all along.
void analysis_check_leaks(struct analysis *analysis, uint32_t process,
			  const struct snapshot *snapshot, bool (*release)(void *), void *context);
// Measures where the process's RSS is, and consumes that as an event unless the process is gone.
void analysis_measure_rss(struct analysis *analysis, uint32_t process,
			  const struct snapshot *snapshot, const struct own_mappings *own,
			  bool at_start);

// Call when the stream pauses, at least ten times a second: buffered output goes out.
// Returns false once an output has failed; tracing should then end.
bool analysis_flush(struct analysis *analysis);

// Returns what the outputs write to.
struct backlogs *analysis_backlogs(const struct analysis *analysis);
// Returns whether calls are listed on a terminal as they come, which leaves no room for a status
// line.
bool analysis_streams_to_terminal(const struct analysis *analysis);

// Sums all processes for the status line.
void analysis_progress(const struct analysis *analysis, uint64_t *ret_allocations,
		       uint64_t *ret_live_bytes);
