// Finds the string that a function of a module returns, without running the function.
#pragma once

#include <stdbool.h>

#include "unwind/module.h"

// Returns whether the module defines a function of this name. If so, *ret is its result, for
// g_free(): "" for a null pointer, and NULL if the result is not a constant.
bool module_returned_string(struct module *module, const char *name, char **ret);
