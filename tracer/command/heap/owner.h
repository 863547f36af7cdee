// What one thread has allocated at one site. A call updates one of these and nothing per site.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/spread.h"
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
	uint32_t latest; // The index of its thread's entry in the heap's `latest_blocks`.
	uint64_t temporaries; // Its blocks that were freed before its thread's next allocation.
	struct spread sizes;
	struct spread lifetimes; // Of the freed blocks, in nanoseconds.
	bool passed_on; // A realloc at another site took over one of its blocks.
};

// This holds the block that a thread allocated last.
struct latest_block {
	uint64_t address; // It is 0 once the block has been freed.
	uint64_t time;
	uint32_t owner;
};

static inline uint64_t owner_bytes_at_peak(const struct owner *owner, uint64_t peak_number)
{
	return owner->peak_number == peak_number ? owner->bytes_at_peak : owner->live_bytes;
}
