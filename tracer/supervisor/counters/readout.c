// Reads the agent's counters and tables through the target's memory file.
#include "tracer/supervisor/counters/readout.h"

#include <unistd.h>

#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/space.h"

enum { PAGES_AT_ONCE = 64, PAGEMAP_BATCH = 4096, SLOTS_AT_ONCE = 1024 };
#define PAGE_IN_USE (UINT64_C(3) << 62) // Present or swapped.

static void visit_thread(struct space *space, int pagemap_fd, uint64_t gs_base, int64_t from,
			 int64_t to, counter_visitor *visit, void *context)
{
	g_autofree uint64_t *words = g_malloc((size_t)PAGES_AT_ONCE * HEAP_PAGE_SIZE);
	for (; from < to; from += (int64_t)PAGEMAP_BATCH * HEAP_PAGE_SIZE) {
		uint64_t states[PAGEMAP_BATCH];
		size_t count = MIN(PAGEMAP_BATCH, (to - from) / HEAP_PAGE_SIZE),
		       size = count * sizeof(*states);
		if (pread(pagemap_fd, states, size,
			  (off_t)((gs_base + from) / HEAP_PAGE_SIZE * sizeof(*states))) !=
		    (ssize_t)size)
			memset(states, 0xff, size);
		for (size_t page = 0, run; page < count; page += MAX(run, 1)) {
			for (run = 0; page + run < count && run < PAGES_AT_ONCE &&
				      states[page + run] & PAGE_IN_USE;)
				run++;
			int64_t offset = from + (int64_t)page * HEAP_PAGE_SIZE;
			if (run)
				visit(context, offset, words,
				      space_read(space, gs_base + offset, words,
						 run * HEAP_PAGE_SIZE) /
					      sizeof(*words));
		}
	}
}

void visit_counters(struct space *space, int pagemap_fd, int64_t from, int64_t to,
		    counter_visitor *visit, void *context)
{
	for (uint32_t area = 0; area < space->agent->areas->len; area++)
		visit_thread(space, pagemap_fd, gs_base_of(space->agent->base, area), from, to,
			     visit, context);
}

uint32_t frame_of_accessor(struct space *space, uint32_t accessor_plus_one)
{
	const GArray *probes = space->agent->cache->probes;
	if (!accessor_plus_one || accessor_plus_one > probes->len)
		return NO_ID;
	const struct probe *probe = &g_array_index(probes, struct probe, accessor_plus_one - 1);
	return frame_of_instruction(space, probe->module, probe->offset);
}

GArray *read_agent_table(struct space *space, struct table table)
{
	GArray *entries = g_array_new(false, false, sizeof(struct table_slot));
	uint64_t address = table.slots & ~(uint64_t)TABLE_LOG_MASK;
	struct table_slot batch[SLOTS_AT_ONCE];
	for (uint64_t done = 0; done < table_length(table.slots); done += SLOTS_AT_ONCE) {
		if (space_read(space, address + done * sizeof(*batch), batch, sizeof(batch)) !=
		    sizeof(batch))
			break;
		for (size_t i = 0; i < SLOTS_AT_ONCE; i++) {
			if (batch[i].key)
				g_array_append_val(entries, batch[i]);
		}
	}
	return entries;
}
