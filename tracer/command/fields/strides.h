// Tells an array's stride from its accesses alone, for blocks whose type is unknown.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

// The rows of all the tables of one site.
struct site_rows {
	GArray *exact; // Of struct field.
	GArray *distant; // Likewise. Their offsets are remainders of `period`.
	uint32_t period;
};

// Returns 0 if the blocks do not look like arrays. Otherwise the stride divides the period.
uint32_t guess_stride(const struct site_rows *rows);
