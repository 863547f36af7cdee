// Reads /proc/PID/pagemap, which tells the state of each page without touching it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/range.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_FILE (UINT64_C(1) << 61) // Or shared anonymous memory.
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56) // No other process maps it.

// Returns whether to go on.
typedef bool page_visitor(uint64_t address, uint64_t state, void *context);

// Visits the pages of `range` whose state has a bit of `wanted`, in order of address. Returns false
// if the map cannot be read, as when the process is gone.
bool pagemap_each(int fd, struct range range, uint64_t wanted, page_visitor *visit, void *context);
// Returns the bytes of `range` that are present.
uint64_t pagemap_present_bytes(int fd, struct range range);
