// The anonymous memory that a program has mapped for itself, and the site that mapped each part.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/base/map.h"
#include "tracer/base/range.h"
#include "tracer/protocol/event.h"

struct own_mapping {
	struct range range;
	uint32_t group; // An index into `groups`.
};

struct own_mappings {
	GTree *by_end; // Of struct own_mapping, which never overlap.
	GArray *groups; // Of struct mapping_group, one for each site. Their sizes stay 0.
	struct map group_numbers; // From a site to its index in `groups`, plus one.
};

void own_mappings_init(struct own_mappings *own);
void own_mappings_clear(struct own_mappings *own);

// The new mapping replaces whatever it overlaps.
void own_mappings_add(struct own_mappings *own, struct range range, uint32_t site, bool counted);
void own_mappings_remove(struct own_mappings *own, struct range range);
// Returns a new set of ranges.
GArray *own_mappings_ranges(const struct own_mappings *own);
