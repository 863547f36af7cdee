// Finds the frames of the C library's ways to end a process, such as exit() and abort(). They lie
// over the frames of functions that have returned, and their unused slots still hold those
// functions' pointers. Only the registers that they have saved are the program's.
#pragma once

#include "unwind/remote.h"

// How many of the innermost frames are such. It is less than `count`.
size_t count_exit_frames(const struct maps *maps, const struct remote_frame *frames, size_t count);
