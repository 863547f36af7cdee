// What is known to be library code, which a user calls but does not change.
#pragma once

#include <stdbool.h>

#include "tracer/command/profile/profile.h"

// Returns whether a function is library code by its name or its source file.
bool location_is_library(const struct location *location);
// Returns whether it is the function in which a program's own code begins.
bool location_is_main(const struct location *location);

// Returns whether the file at `path` came with the system rather than from the user's build.
bool path_is_installed(const char *path);
bool process_is_installed(const struct profile *profile, const struct profile_process *process);
