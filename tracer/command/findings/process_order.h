// Which processes of a run a report shows first.
#pragma once

#include "tracer/command/profile/profile.h"

// Returns all the processes: the most urgent first, and then those that allocated most.
GPtrArray *rank_processes(const struct profile *profile);

// These two need a profile that has a process.
// Returns the last program that the first process executed, which decides how the command ends.
const struct profile_process *launched_process(const struct profile *profile);
// Returns the process whose use of memory is most worth showing.
const struct profile_process *main_process(const struct profile *profile);
