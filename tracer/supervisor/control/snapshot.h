// Describes a stopped process to the command for its leak check, and waits until that is done.
#pragma once

#include "tracer/supervisor/process/state.h"

// False while a thread is inside realloc: the block's pointers may be in neither copy.
bool snapshot_is_timely(const struct space *space);
// Every thread is frozen or exiting.
void snapshot_take(struct space *space);

// Remembers the roots of a thread that is exiting: by itself if `finished`, or with its process.
void snapshot_note_exit(struct thread *thread, bool finished);
// If a fatal signal has struck inside free or realloc, gives the command that call's stack.
void report_fatal_call(struct thread *thread);
