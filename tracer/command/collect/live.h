// Traces a program or a running process, as the command: starts the supervisor and feeds the
// analysis until the last traced process has ended or been let go.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/command/analysis.h"
#include "tracer/protocol/tracing_options.h"

// The program inherits the signal dispositions, the mask, the environment and the descriptors
// without FD_CLOEXEC that are in place at this call. It forks, so no other thread may be running.
// *ret_status is the command's exit status, also on failure.
bool live_trace(const struct tracing_options *options, struct analysis *analysis, int *ret_status,
		GError **error);
