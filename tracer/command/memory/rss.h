// Divides the resident memory of a process among its uses.
#pragma once

#include "tracer/command/heap/model.h"
#include "tracer/command/memory/own_mappings.h"
#include "tracer/protocol/snapshot.h"

// Fills *ret, which the caller passes on as an EVENT_MEMORY and releases with memory_usage_clear().
// The process need not hold still. Returns false if it is gone.
bool measure_rss(const struct model *model, uint32_t process, const struct snapshot *snapshot,
		 const struct own_mappings *own, struct memory_usage *ret);
void memory_usage_clear(struct memory_usage *usage);
