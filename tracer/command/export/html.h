// The HTML report: one page that holds its own style, scripts and data.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

// The caller checks `out` for write errors.
void export_html(const struct profile *profile, FILE *out);
