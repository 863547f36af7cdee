// A profile as pprof's gzipped protocol buffer, with one sample per site.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

// The caller checks `out` for write errors.
void export_pprof(const struct profile *profile, FILE *out);
