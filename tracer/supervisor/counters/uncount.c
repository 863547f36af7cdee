// Subtracts from a stopped thread's counters what its probes have counted too early.
#include "tracer/supervisor/counters/uncount.h"

#include "tracer/base/bisect.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/translate/probe.h"
#include "tracer/supervisor/translate/probe_group.h"

// An instruction has at most two probes, and a group begun a window ago is followed by others that
// reach a window ahead.
enum { PROBES_AFTER_OPEN_HEAD = 4 * GROUP_WINDOW };

static const struct probe *probe_of(const struct thread *thread, uint32_t accessor)
{
	return &g_array_index(thread->space->agent->cache->probes, struct probe, accessor);
}

static uint64_t counters_of(const struct thread *thread)
{
	return gs_base_of(thread->space->agent->base, thread->area);
}

// Undoes the updates that lie before `offset`. With --layout, the high half of `cell` locates the
// field counter.
static void undo_updates(const struct thread *thread, uint32_t accessor, uint32_t offset,
			 uint64_t cell)
{
	const struct probe *probe = probe_of(thread, accessor);
	struct counter_update updates[MAX_UPDATES];
	size_t count =
		(uint32_t)cell >= LOWEST_SHADOW_VALUE ? probe_updates(probe, accessor, updates) : 0;
	const uint64_t owners[] = {
		[OF_CELL] = (uint32_t)cell,
		[OF_FIELD] = probe->leaves_field_in_r10 ? thread->regs.r10 : cell >> 32,
	};
	for (size_t i = 0; i < count && offset >= probe->updates_at + probe->update_ends[i]; i++) {
		uint64_t counter =
			counters_of(thread) + updates[i].offset + owners[updates[i].owner];
		space_poke(thread->space, counter, uint64_t,
			   space_peek(thread->space, counter) - updates[i].amount);
	}
}

static bool has_saved_cell(const struct probe *probe, uint32_t offset)
{
	return probe->saved_at && offset >= probe->updates_at + probe->saved_at;
}

void uncount_instruction(const struct thread *thread, uint32_t offset,
			 const uint64_t probed_cells[2])
{
	const GArray *probes = thread->space->agent->cache->probes;
	for (uint32_t accessor = LAST_UP_TO(probes, struct probe, updates_at, offset);;
	     accessor--) {
		const struct probe *probe = probe_of(thread, accessor);
		undo_updates(thread, accessor, offset,
			     has_saved_cell(probe, offset) ? probed_cells[probe->operand]
							   : thread->regs.r11);
		// An instruction's second operand may be the only one with a probe.
		if (!probe->operand || !accessor || probe[-1].offset != probe->offset ||
		    probe[-1].operand)
			return;
	}
}

static uint32_t group_cell(const struct thread *thread, const struct probe *probe, uint32_t offset)
{
	if (!has_saved_cell(probe, offset))
		return thread->regs.r11;
	return space_peek(thread->space, counters_of(thread) + saved_cell_offset(probe));
}

static void uncount_group(const struct thread *thread, uint32_t accessor, uint32_t offset)
{
	const struct probe *head = probe_of(thread, accessor);
	if (offset >= head[head->member_count].ends_at)
		return;
	if (offset <= head->updates_at + head->saved_at) {
		undo_updates(thread, accessor, offset, group_cell(thread, head, offset));
		return;
	}
	uint32_t shared = offset < head->ends_at ? COUNTED_APART : group_cell(thread, head, offset);
	for (uint32_t i = 1; i <= head->member_count; i++) {
		if (offset < head[i].ends_at)
			undo_updates(thread, accessor + i, offset,
				     shared == COUNTED_APART ? group_cell(thread, head + i, offset)
							     : shared);
	}
}

void uncount_groups(const struct thread *thread, uint32_t offset)
{
	const GArray *probes = thread->space->agent->cache->probes;
	if (!probes->len)
		return;
	uint32_t last = LAST_UP_TO(probes, struct probe, updates_at, offset);
	for (uint32_t i = last - MIN(last, PROBES_AFTER_OPEN_HEAD); i <= last; i++) {
		if (probe_of(thread, i)->member_count && probe_of(thread, i)->updates_at <= offset)
			uncount_group(thread, i, offset);
	}
}
