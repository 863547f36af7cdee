// Finds the sites whose blocks the program holds at one same offset, as it does with a list link
// inside a structure, or with a header before a string. Chance does not do that, so those blocks
// are not possibly lost.
#pragma once

#include "tracer/command/leaks/marking.h"

// Sets `held_offsets` from the possibly lost blocks. Returns false if it found none.
bool find_held_offsets(struct check *check);
