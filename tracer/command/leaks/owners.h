// What a leak check knows of whoever allocated a block, by the block's `owner`. The owners of the
// heap model come first, and then those of the blocks inherited at a fork.
#pragma once

#include <glib.h>

#include "tracer/command/leaks/target.h"

enum provenance { ALLOCATED_HERE, INHERITED };

struct block_owner {
	enum provenance provenance;
	enum site_role role;
	uint32_t site; // As a verdict names it.
	uint32_t thread;
	const struct site_info *info;
};

struct owners {
	GArray *all; // Of struct block_owner.
	GArray *inherited_sites; // Of struct inherited_site.
};

// Also appends to `inherited` the struct block_record of each block that the process is known to
// have inherited, and has not freed.
void owners_init(struct owners *owners, const struct target *target, GArray *inherited);
void owners_clear(struct owners *owners);

static inline const struct block_owner *owner_at(const struct owners *owners, uint32_t index)
{
	return &g_array_index(owners->all, struct block_owner, index);
}
