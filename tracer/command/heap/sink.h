// A writer that follows the event stream as it comes: the log, the trace file, streaming exports.
//
// Embed `struct sink` as the first member of the writer's own struct. The analysis gives each event
// to the heap model first, so the ids in it are valid and can be looked up.
//
// The table of formats makes sinks with constructors of these types, before the program starts:
//   struct sink *NAME_sink_new(struct model *model, FILE *out);
//   struct sink *NAME_sink_new(struct model *model, int directory_fd);
// Both are borrowed, and the directory is empty. The analysis flushes, checks and closes `out`, so
// a sink need not look at the result of its writes. A constructor writes nothing and starts no
// thread: the run may yet fail to start. Files that a sink opens itself need O_CLOEXEC.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/protocol/event.h"

struct sink {
	// A failure is kept until flush() or finish() reports it.
	void (*consume)(struct sink *sink, const struct event *event);
	// The stream pauses, about ten times a second. May be NULL.
	bool (*flush)(struct sink *sink, GError **error);
	// The stream is over; a process may lack its EVENT_END. Not called if no event came.
	// May be NULL.
	bool (*finish)(struct sink *sink, GError **error);
	void (*destroy)(struct sink *sink);
};
