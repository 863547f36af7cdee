// Sorts the live blocks of a stopped process into leak kinds, and finds who holds the reachable
// ones, by tracing pointers from its roots.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/verdicts.h"
#include "tracer/protocol/event.h"
#include "tracer/protocol/snapshot.h"

// Fills *ret, which the caller passes on as an EVENT_VERDICT and releases with verdict_clear().
// Fails if the process's memory cannot be read; the error then makes a good EVENT_NOTE.
bool leak_check(const struct model *model, uint32_t process, const struct snapshot *snapshot,
		struct verdict *ret, GError **error);
