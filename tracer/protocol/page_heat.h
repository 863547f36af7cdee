// The heat of each heap page, from which the runs of a heat_span are made.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

// Spans begin this long, and double whenever a trace outlasts MAX_SPANS of them. So the spans of a
// trace can always be joined into at most that many of one length.
enum { FIRST_SPAN_NANOSECONDS = 20 * 1000 * 1000, MAX_SPANS = 48 };

// Returns the length of the spans of a trace that has lasted for `time`, in nanoseconds.
uint64_t span_length(uint64_t time);

struct page_heat;

struct page_heat *page_heat_new(void);
void page_heat_free(struct page_heat *heat);

void page_heat_add(struct page_heat *heat, uint64_t page, uint64_t amount);
void page_heat_add_runs(struct page_heat *heat, const struct heat_run *runs, size_t count);

// Returns, as struct heat_run, the pages that are hotter than in `before`, which may be NULL.
GArray *page_heat_runs(const struct page_heat *heat, const struct page_heat *before);
