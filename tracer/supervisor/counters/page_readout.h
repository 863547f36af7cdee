// The supervisor's view of the page watch's counters, which lie in the target's private memory.
#pragma once

#include "tracer/supervisor/process/state.h"

// Sends the command all accesses so far, if they are counted. Exact if no thread is running.
void read_out_accesses(struct space *space);
// Sends each process's span of heat if one has ended, without stopping it, and sets the timer.
void read_out_heat_if_due(struct supervisor *supervisor, int64_t now);

bool lies_in_watched_block(const struct thread *viewer, uint64_t address);
