// The text report: the answer first, within a screen or two.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

// `top` is the rows per section, or 0 for the defaults. The caller checks `out` for write errors.
void report_text(const struct profile *profile, unsigned top, bool color, FILE *out);
