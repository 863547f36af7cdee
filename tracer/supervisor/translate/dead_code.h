// Tells how much of the translations of changing code could still run.
#pragma once

#include "tracer/supervisor/translate/unit.h"

struct changing_unit {
	uint64_t tagged_pc; // Its root.
	uint32_t entry; // The root's offset in the cache.
	uint32_t size; // In the cache.
	uint32_t checksum; // Of the original bytes, which lie from `first` to `end` in the page.
	uint16_t first;
	uint16_t end;
};

// Call once a unit of a region that can change has been emitted, in `size` bytes.
void note_changing_unit(const struct unit *unit, uint32_t size);
// Sums the sizes of those units whose originals the reader still finds as they were.
uint64_t live_changing_code(const struct cache *cache, const struct code_reader *reader);
