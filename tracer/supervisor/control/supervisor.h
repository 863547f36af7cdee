// The process that holds the targets under ptrace. It is apart from the analysis so that it can
// restore them and let them go however the command ends.
#pragma once

#include <signal.h>

#include "tracer/protocol/messages.h"
#include "tracer/protocol/tracing_options.h"

// Call in a child of the command, with every signal blocked. `mask` is the signal mask that a
// launched program is to have. Returns when nothing is traced any more.
void supervise(const struct tracing_options *options, struct link_ends ends, const sigset_t *mask);

// Modules hold descriptors, and the limits that suit a program may not suit its tracer.
void raise_own_limits(void);
