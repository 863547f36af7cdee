// What a run has lost that its base did not, for the verdict and for --fail-on new-leak.
#pragma once

#include "tracer/command/profile/profile.h"

// `change` is a process of a difference. Each site is judged alone, so that mending one leak does
// not pay for another.
struct amount new_leaks(const struct profile_process *change);
