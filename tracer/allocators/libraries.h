// The system's libraries, by the start of their file names or sonames.
#pragma once

#include <stdbool.h>

bool is_loader_library(const char *name);
bool is_glibc_library(const char *name);
// Returns whether it is the loader, or a C or C++ runtime.
bool is_system_library(const char *name);
