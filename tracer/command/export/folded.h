// Folded stacks, the input of flamegraph.pl and speedscope: "main;make_node 100".
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "tracer/command/profile/profile.h"

// Fails, and writes nothing, if `metric` was measured in no process: an empty file would pass for
// an all-clear. The caller checks `out` for write errors.
bool export_folded(const struct profile *profile, enum metric metric, FILE *out, GError **error);
