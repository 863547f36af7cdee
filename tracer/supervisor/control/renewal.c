// Replaces a process's code cache, and carries over its hooks and the counts of its accessors.
#include "tracer/supervisor/control/renewal.h"

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/counters/accessor_readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/regions.h"

void renew_cache(struct thread *worker)
{
	struct space *space = worker->space;
	struct cache *old = agent_replace_cache(worker);
	if (!old) {
		space->agent->unrenewable_size = space->agent->cache->size;
		return;
	}
	retire_accessors(space, old->probes);
	regions_drop_all(space);
	cache_unref(old);
	FOR_EACH_BREAKPOINT (breakpoint, space) {
		breakpoint->armed = false;
	}
	space->engine->arm(space);
}
