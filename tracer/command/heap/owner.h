// What one thread has allocated at one site. A call updates one of these and nothing per site.
#pragma once

#include <stdint.h>

#include "tracer/protocol/allocator_kind.h"

struct owner {
	uint64_t allocations;
	uint64_t bytes_allocated;
	uint64_t live_blocks;
	uint64_t live_bytes;
	// The process numbers its peaks. The first change after a peak saves what the owner held at
	// it, so a new peak costs one increment however many owners there are.
	uint64_t peak_number;
	uint64_t bytes_at_peak;
	uint32_t site;
	uint32_t thread;
	enum allocator_family family;
};

static inline uint64_t owner_bytes_at_peak(const struct owner *owner, uint64_t peak_number)
{
	return owner->peak_number == peak_number ? owner->bytes_at_peak : owner->live_bytes;
}
