// Decides which site of an earlier run is which site of this one.
//
// A rebuild moves addresses and lines, so only function names must agree. Where one function
// allocates on several lines, its sites are told apart by their figures and their lines.
#pragma once

#include <glib.h>

#include "tracer/command/profile/profile.h"

// This holds the sites of one run that have the same functions and lines.
struct compared_site {
	uint64_t names; // A hash of the allocator and of the stack's functions.
	uint64_t lines; // A hash of those and of the stack's lines.
	int sign; // 1 in this run, and -1 in the base.
	struct profile_site sum; // It has the stack of the first of them.
	uint32_t match; // The index of the one whose stack stands for it in the difference.
};

// Sets each `match`. This run's sites must come first. One without a partner matches itself.
void match_sites(struct compared_site *sites, uint32_t count);
