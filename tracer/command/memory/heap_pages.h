// Which resident pages are the allocator's, how much of each is in use, and why the rest is kept.
#pragma once

#include "tracer/command/leaks/target.h"
#include "tracer/command/memory/resident_pages.h"

// Claims the memory that the allocator was seen to map.
void claim_allocator_memory(struct resident_pages *pages, const struct target *target);
// Claims what is left and looks like heap, and sets the live bytes of all pages. Returns how many
// of those are in blocks that we saw.
uint64_t add_live_bytes(struct resident_pages *pages, const struct target *target);
// Fills in the allocator, the arenas and the pinning site, if there is much free memory. It spoils
// the pages.
void explain_free_memory(struct resident_pages *pages, const struct target *target,
			 struct memory_usage *usage);
