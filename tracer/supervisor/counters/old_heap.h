// After an attach, finds the heap pages that exist already, so that their accesses are counted too.
#pragma once

#include "tracer/supervisor/process/state.h"

// All threads are frozen. The agent marks the pages before any of them runs on.
void mark_old_heap(struct space *space);
