// Live bytes over time, for a process and for each of its owners, in bounded memory.
//
// Time is cut into equal spans. When there are too many, neighbours merge and the span doubles.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/heap/owner.h"

struct history_sample {
	uint64_t time; // Of the span's end.
	int64_t live_bytes; // At its end.
	int64_t peak_bytes; // The most within it.
};

struct history {
	uint64_t start;
	uint64_t span;
	uint64_t span_end; // Of the open span.
	uint64_t span_peak; // The most live bytes in it so far; the caller raises it.
	GArray *samples; // Of struct history_sample: the closed spans.
	GPtrArray *censuses; // Every so many spans, a GArray of each owner's live bytes.
};

void history_init(struct history *history, uint64_t start);
void history_clear(struct history *history);

// Closes the spans that have ended by `time`. Call it before the heap changes at that time.
void history_advance(struct history *history, uint64_t time, uint64_t live_bytes,
		     const GArray *owners);

// Returns how many bytes per second these owners together gain, if they do so steadily; else 0.
int64_t history_growth(const struct history *history, const GArray *owners, const uint32_t *indexes,
		       size_t count);
