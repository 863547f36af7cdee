// --write-suppressions: a file that accepts all that a run was found to do wrong.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

// Leaves out what is suppressed already.
void suppression_file_write(const struct profile *profile, FILE *out);
