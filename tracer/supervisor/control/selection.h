// --only-program: which executables are traced.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

// Returns whether the process runs a program that one of the globs names. With no globs, all are
// chosen.
bool program_is_selected(const GPtrArray *globs, pid_t pid);
