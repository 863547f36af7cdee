// The sizes and lifetimes of the blocks that a row sums.
#pragma once

#include "tracer/command/findings/sums.h"

// Adds a line beneath a row of sites, such as "16 B to 4.00 KiB, typically 48 B; freed after
// 2.00 ms". A short report has it only for the first row of a section.
void finding_add_habits(const struct section *section, struct finding *row);
