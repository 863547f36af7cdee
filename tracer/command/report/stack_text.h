// Stacks in the text report. Only the frames that are shown get symbolized.
#pragma once

#include <stdint.h>

#include "tracer/command/report/printer.h"

// One location: its function, then its file and line or else its module.
void print_location(struct printer *printer, const struct frame_info *frame, uint32_t location);

// Remembers the lines of one table, from their text to their site.
GHashTable *stack_lines_new(void);
// Fills the rest of the line with the headline and as many of its callers as fit, and ends it. If
// that would repeat one of `lines`, shows the caller at which the two stacks part instead.
void print_stack_line(struct printer *printer, const struct profile_site *site, GHashTable *lines);

// A line for each frame from the headline out to main, after the wrapper that the program called.
void print_stack(struct printer *printer, const uint32_t *frames, uint32_t depth, bool truncated);
