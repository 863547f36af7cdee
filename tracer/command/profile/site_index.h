// Leads from a site of the model to its place in a profile's process.
#pragma once

#include "tracer/command/heap/heap.h"

// `indexes` has the index of each site under its first id. Returns NO_ID for NO_ID, for an
// inherited site, and for one that never allocated.
static inline uint32_t site_index(const struct heap *heap, const uint32_t *indexes, uint32_t id)
{
	return id < FIRST_INHERITED_SITE ? indexes[heap_site(heap, id)->info->id] : NO_ID;
}
