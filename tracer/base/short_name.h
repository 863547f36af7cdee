// C++ function names, cut down to what fits on a line.
#pragma once

// Returns a demangled name without its return type, template arguments and parameters, for
// g_free().
char *short_name(const char *function);
