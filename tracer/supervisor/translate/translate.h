// Copies a target's code into the cache, a unit at a time, and links the copies.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// Returns the offset at which a thread enters the translation of `tagged_pc`, which lies in
// `region`; 0 if that instruction cannot be translated. With `changed`, an earlier translation will
// not do. The cache must have room.
uint32_t translate(const struct translator *translator, struct region *region, uint64_t tagged_pc,
		   bool changed);
