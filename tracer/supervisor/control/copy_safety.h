// Decides whether a copy-on-write child can do a process no harm, and shows all its pointers.
#pragma once

#include "tracer/supervisor/process/state.h"

// Returns the memory that a copy may come to take, or 0 if no copy should be made. `promised` is
// what other copies may take. It needs no pause, and takes longer the more files are open.
uint64_t copy_cost(const struct space *space, uint64_t promised);

// The first child in a new namespace of process ids is its init, whose end would close it.
bool forks_into_own_namespace(pid_t tid);

// A fork does not keep shared memory still, and leaves out what the program has asked it to. These
// return whether such memory is small and holds no pointer. The process must be frozen, and
// `mappings` are its own, as struct mapping.
bool shared_memory_is_plain(const struct space *space, const GArray *mappings, int pagemap);
bool missing_memory_is_plain(const struct space *space, const GArray *mappings, int pagemap,
			     int copy_pagemap);
