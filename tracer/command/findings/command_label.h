// Names a process by its command line, within a width.
#pragma once

#include <glib.h>

#include "tracer/command/profile/profile.h"

// Returns safe text of at most `width` characters, for g_free(). What it must leave out is first
// what the other runs of the same program among `peers` have too, so that they read differently.
char *command_label(const struct profile_process *process, const GPtrArray *peers, long width);

// Cuts safe text in its middle to `width` characters. The caller frees the result.
char *cut_middle(const char *text, long width);
