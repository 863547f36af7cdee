// Which process of an earlier run corresponds to which of this one.
#pragma once

#include <glib.h>

#include "tracer/command/profile/profile.h"

// One of the two may be NULL.
struct process_pair {
	const struct profile_process *current;
	const struct profile_process *base;
};

// Pairs processes in order of creation: first those with the same command line, then those of the
// same program, then the rest. Returns a struct process_pair for each of `current`, and then one
// for each process that only `base` has.
GArray *pair_processes(const struct profile *current, const struct profile *base);
