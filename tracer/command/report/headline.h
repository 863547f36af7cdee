// Which frame of a stack names it: the first outside wrappers such as strdup and std::allocator.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"

struct headline {
	uint32_t frame; // A position in the stack.
	uint32_t location; // Among that frame's locations.
};

// Symbolizes no further than it must. The innermost frame if all are wrappers; `depth` is not 0.
struct headline headline_find(struct catalog *catalog, const uint32_t *frames, uint32_t depth);

bool headline_is_wrapper(const struct location *location);
