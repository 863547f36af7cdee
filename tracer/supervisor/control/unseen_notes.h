// Tells the command when a process uses a way into its allocator that has no breakpoint.
#pragma once

#include "tracer/supervisor/process/state.h"

void note_unseen_entries(struct space *space);
