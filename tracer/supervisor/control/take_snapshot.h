// Describes a stopped process to the command, for its leak check and to measure its RSS.
#pragma once

#include "tracer/supervisor/process/state.h"

// Returns false while a thread is inside realloc: the block's pointers may be in neither copy.
bool snapshot_is_timely(const struct space *space);
// Every thread is frozen or exiting. This waits until the command has read the process, unless it
// has a copy to read or nothing to check.
void snapshot_take(struct space *space);
// Sets `rss_at_start`, before an agent is installed or after one is inherited.
void snapshot_note_start(struct space *space);
// Has the parts of RSS measured just after an attach, without waiting for that.
void snapshot_take_first(struct space *space);

// Remembers the roots of a thread that is exiting: by itself if `finished`, or with its process.
void snapshot_note_exit(struct thread *thread, bool finished);
