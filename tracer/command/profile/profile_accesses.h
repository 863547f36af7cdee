// The part of a profile that tells of loads and stores: its pages, accessors and cold bytes.
#pragma once

#include "tracer/command/profile/profile.h"

// `site_indexes` leads from the first id of a site to its index in the process, or to NO_ID.
void build_accesses(struct profile *profile, struct profile_process *process,
		    const struct heap *heap, const uint32_t *site_indexes);
