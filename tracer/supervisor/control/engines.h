// The engines that a space can have.
#pragma once

#include "tracer/supervisor/process/state.h"

extern const struct engine no_engine; // It is not set up yet, or not traced.
extern const struct engine trap_engine; // Every breakpoint is an int3.
extern const struct engine patch_engine; // Breakpoints are jumps; only the allocator is copied.
extern const struct engine cache_engine; // All code runs from the cache; the original is untouched.

// The space must have the patch engine, no patches, and all its threads frozen.
void switch_to_cache_engine(struct space *space);
// Does JOB_PATCH. Where jumps cannot be set, the space gets the cache engine instead.
void patch_or_switch(struct thread *worker);
