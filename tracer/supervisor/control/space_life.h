// The beginning and the end of an address space, and the modules that come and go in between.
#pragma once

#include "tracer/supervisor/process/state.h"

// The new space is empty, and unknown to the command. `parent` is the space that it was forked
// from, or NULL.
struct space *space_create(struct supervisor *supervisor, pid_t pid, enum process_origin origin,
			   const struct space *parent);
// Gains access to the memory; it must have a thread. Returns false if the kernel denies it.
bool space_open(struct space *space);
// Tells the command, and destroys the space and the threads that it still has.
void space_end(struct space *space, enum end_kind kind, int code);

// Call once the engine is chosen.
void space_announce(struct space *space);
