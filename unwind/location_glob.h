// Matches the globs by which users name functions.
#pragma once

#include <stdbool.h>

#include "unwind/symbolize.h"

// Returns whether `glob` matches the function's name, mangled or not, with or without its
// parameters.
bool location_matches(const struct location *location, const char *glob);
