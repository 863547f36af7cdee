// What the verdict says of a process that grows: how fast, and which root holds the gain. Both
// functions are alarms of a section, and at most one of them speaks.
#pragma once

#include "tracer/command/profile/profile.h"

// Returns the words that open the verdict.
char *growth_alarm(const struct profile_process *process);
// A program that exits with a small gain has most likely just been slow, so its leaks come first.
char *slight_growth_alarm(const struct profile_process *process);
