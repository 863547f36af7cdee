// The thread that turns encoded records into a file: it symbolizes, compresses and writes, so
// that the consumer of events waits for none of these unless the backlog is full.
#pragma once

#include <glib.h>
#include <stdio.h>

#include "tracer/protocol/event.h"

struct pending_frame {
	struct frame_info frame;
	struct module *file; // To symbolize it with, or NULL to write it as it is.
};

// A stretch of the trace, in the order of the file.
struct trace_segment {
	GByteArray *preamble; // The records that frames refer to.
	GArray *frames; // Of struct pending_frame.
	GByteArray *body;
	GArray *breaks; // Offsets in `body`, as guint, at which the kind of data changes.
};

struct trace_segment *segment_new(void);
void segment_free(struct trace_segment *segment);

struct spool;

// Starts the thread, with every signal blocked, and writes the file's header.
struct spool *spool_new(FILE *out);
// Writes what is left first.
void spool_destroy(struct spool *spool);

// Takes `segment`.
void spool_submit(struct spool *spool, struct trace_segment *segment);
