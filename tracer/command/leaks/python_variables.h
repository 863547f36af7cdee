// The global variables of a Python program's modules. They are the roots that its author knows,
// whereas the interpreter's own variables lead to everything alike.
#pragma once

#include "tracer/command/leaks/python.h"

struct python_variable {
	const char *name; // As `module.variable`. It lives as long as the catalog.
	uint64_t object; // No two variables have the same.
};

struct python_variables {
	GArray *all; // Of struct python_variable.
	GArray *tables; // The address of each module's table of variables.
};

struct python_variables find_python_variables(const struct python *interpreter);
void python_variables_clear(struct python_variables *variables);
