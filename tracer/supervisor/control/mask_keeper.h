// A process that unblocks the signals which we hold off, should the supervisor die meanwhile.
//
// It is needed only in a flood of signals, where a thread runs its own code with a changed mask,
// and so has no way to put that back. It is started at the first flood.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Call before blocking the signal. Returns false if it would not be looked after.
bool mask_keeper_add(pid_t tid, int signal);
// Call once it is unblocked again, or the thread has gone.
void mask_keeper_remove(pid_t tid);
