// Reads how often each instruction has accessed the heap.
//
// The counters are numbered by the probes of the code cache. When the cache is renewed they start
// again, and what they held is kept by instruction, as the process's retired accessors.
#pragma once

#include "tracer/supervisor/process/state.h"

// Returns an array of struct accessor.
GArray *read_accessors(struct space *space, int pagemap_fd);
// Takes the counts of `probes` out of a frozen process.
void retire_accessors(struct space *space, const GArray *probes);
