// Subtracts from a stopped thread's counters what its probes have counted too early.
#include "tracer/supervisor/counters/uncount.h"

#include "tracer/base/bisect.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/translate/probe.h"

void uncount_accesses(const struct thread *thread, uint32_t offset, const uint64_t probed_cells[2])
{
	const struct agent_link *link = thread->space->agent;
	const GArray *probes = link->cache->probes;
	for (uint32_t accessor = LAST_UP_TO(probes, struct probe, updates_at, offset);;
	     accessor--) {
		const struct probe *probe = &g_array_index(probes, struct probe, accessor);
		uint32_t progress = offset - probe->updates_at;
		uint64_t cell = probe->saved_at && progress >= probe->saved_at
					? probed_cells[probe->operand]
					: thread->regs.r11;
		struct counter_update updates[MAX_UPDATES];
		size_t count = (uint32_t)cell >= LOWEST_SHADOW_VALUE
				       ? probe_updates(probe, accessor, updates)
				       : 0;
		for (size_t i = 0; i < count && progress >= probe->update_ends[i]; i++) {
			const uint64_t owners[] = { [OF_CELL] = (uint32_t)cell,
						    [OF_FIELD] = probe->leaves_field_in_r10
									 ? thread->regs.r10
									 : cell >> 32 };
			uint64_t counter = gs_base_of(link->base, thread->area) +
					   updates[i].offset + owners[updates[i].owner];
			space_poke(thread->space, counter, uint64_t,
				   space_peek(thread->space, counter) - updates[i].amount);
		}
		// An instruction's second operand may be the only one with a probe.
		if (!probe->operand || !accessor || probe[-1].offset != probe->offset ||
		    probe[-1].operand)
			return;
	}
}
