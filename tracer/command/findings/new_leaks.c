// Sums the rises in lost memory over the sites of a difference.
#include "tracer/command/findings/new_leaks.h"

#include "tracer/command/heap/runtime.h"

// A frame without a symbol is known by its offset, which any rebuild moves.
static bool survives_rebuild(struct catalog *catalog, const struct profile_site *site)
{
	for (uint32_t i = 0; i < site->depth; i++) {
		const struct frame_info *frame = catalog_symbolize(catalog, site->frames[i]);
		if (!frame->locations[0].function &&
		    !runtime_is_system_module(catalog, frame->module))
			return false;
	}
	return true;
}

static void add_rise(struct amount *sum, struct amount change)
{
	amount_add(sum, (struct amount){ MAX(change.blocks, 0), MAX(change.bytes, 0) }, 1);
}

struct amount new_leaks(const struct profile_process *change)
{
	struct amount rise = { 0 }, unnamed = { 0 };
	for (size_t i = 0; i < change->site_count; i++) {
		const struct profile_site *site = &change->sites[i];
		struct amount lost = leaks_lost(&site->leaks);
		if (!lost.blocks && !lost.bytes)
			continue;
		if (survives_rebuild(change->profile->catalog, site))
			add_rise(&rise, lost);
		else
			amount_add(&unnamed, lost, 1);
	}
	add_rise(&rise, unnamed);
	return rise;
}
