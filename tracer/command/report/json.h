// The JSON report: everything in a profile, as one document on one line.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

// The caller checks `out` for write errors.
void report_json(const struct profile *profile, FILE *out);
