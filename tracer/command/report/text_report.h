// The text report: the answer first, within a screen or two.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

enum { TEXT_WIDTH = 100 }; // For an output whose width is not known.

struct text_settings {
	unsigned top; // The rows of each section. With 0 the report is made to fit a screen.
	bool color;
	long width;
};

// The caller checks `out` for write errors.
void report_text(const struct profile *profile, struct text_settings settings, FILE *out);
