// Looks for jumps into the middle of the bytes that a patch would replace.
#pragma once

#include "tracer/supervisor/breakpoints/breakpoints.h"

static inline bool is_inside_patch(const struct breakpoint *breakpoint, uint64_t address)
{
	return address - breakpoint->address - 1 < JUMP_SIZE - 1;
}

// `breakpoints` holds pointers to those that are to be patched. An entry that has been found clear
// is not searched again, in this process or in another with the same module.
bool has_inward_jump(struct space *space, const GPtrArray *breakpoints);
// Searches the entries of an image that has no breakpoints yet, so that the answer is ready.
void search_inward_jumps_ahead(struct space *space, const struct image *image);
