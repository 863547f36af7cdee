// Follows small changes to a process's mappings without reading all of them again, where the kernel
// allows. Each function falls back on space_refresh().
#pragma once

#include "tracer/supervisor/process/state.h"

// A system call has changed the mappings in `range`.
void space_refresh_part(struct space *space, struct range range);
// It was mprotect(), and it has succeeded.
void space_follow_protection(struct space *space, struct range range, int protection);
// A function at `pc` has made a call, so there is code, whatever the maps say.
void space_note_code(struct space *space, uint64_t pc);
// Code may have appeared at `pc`. This also finds the module that it belongs to.
void space_find_code(struct space *space, uint64_t pc);
// The dynamic loader has called its hook.
void space_follow_loader(struct space *space);
