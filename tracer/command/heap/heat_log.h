// The heap pages that a process accessed over time, in a bounded number of spans.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

// Zeroed is empty.
struct heat_log {
	GArray *spans; // Of struct heat_span, which own their runs; NULL until one has come.
};

// Copies the span, and joins those that have become too short for the length of the trace.
void heat_log_add(struct heat_log *log, const struct heat_span *span);
void heat_log_clear(struct heat_log *log);

uint64_t span_pages(const struct heat_span *span);
