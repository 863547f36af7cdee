// Lets attached processes go when the command has stalled and they have had to wait for it.
#pragma once

#include "tracer/supervisor/process/state.h"

// Call it in each turn of the supervisor's loop, before the jobs.
void stall_check(struct supervisor *supervisor, int64_t now);
