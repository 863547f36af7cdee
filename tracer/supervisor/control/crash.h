// Tells the command where a process crashed.
#pragma once

#include "tracer/supervisor/process/state.h"

// The thread is about to get this signal, and its registers are the program's own.
void crash_note_signal(struct thread *thread, const siginfo_t *info);
// The thread is at its exit, with this wait status. Does nothing unless its fault ended the
// process.
void crash_report(struct thread *thread, int status);
