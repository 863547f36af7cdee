#include "tracer/supervisor/counters/harvest.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/bisect.h"
#include "tracer/base/procfs.h"
#include "tracer/protocol/page_rows.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"
#include "tracer/supervisor/translate/probe.h"

enum { PAGES_AT_ONCE = 64, PAGEMAP_BATCH = 4096, CELLS_AT_ONCE = 8 * CELL_GROUP };
#define PAGE_IN_USE (UINT64_C(3) << 62) // Present or swapped.

struct harvest {
	struct space *space;
	int pagemap_fd;
	uint32_t first_cell;
	struct page_packer pages;
	struct page_packer mapped_pages;
	uint64_t *accessor_counts;
	// All threads' counters for some cells, added up. NULL while they are all zero.
	struct cell_counters *sums;
	int64_t sums_offset; // From the GS base.
	uint64_t keys_group; // The group of cells that `keys` holds.
	union cell_key keys[CELL_GROUP];
};

typedef void counter_visitor(struct harvest *harvest, int64_t gs_offset, const uint64_t *words,
			     size_t count);

// Counters are sparse: only pages that were touched are read.
static void visit_counters(struct harvest *harvest, uint64_t gs_base, int64_t from, int64_t to,
			   counter_visitor *visit)
{
	g_autofree uint64_t *words = g_malloc((size_t)PAGES_AT_ONCE * HEAP_PAGE_SIZE);
	for (; from < to; from += (int64_t)PAGEMAP_BATCH * HEAP_PAGE_SIZE) {
		uint64_t states[PAGEMAP_BATCH];
		size_t count = MIN(PAGEMAP_BATCH, (to - from) / HEAP_PAGE_SIZE),
		       size = count * sizeof(*states);
		if (pread(harvest->pagemap_fd, states, size,
			  (off_t)((gs_base + from) / HEAP_PAGE_SIZE * sizeof(*states))) !=
		    (ssize_t)size)
			memset(states, 0xff, size);
		for (size_t page = 0, run; page < count; page += MAX(run, 1)) {
			for (run = 0; page + run < count && run < PAGES_AT_ONCE &&
				      states[page + run] & PAGE_IN_USE;)
				run++;
			int64_t offset = from + (int64_t)page * HEAP_PAGE_SIZE;
			if (run)
				visit(harvest, offset, words,
				      space_read(harvest->space, gs_base + offset, words,
						 run * HEAP_PAGE_SIZE) /
					      sizeof(*words));
		}
	}
}

static void list_cell(struct harvest *harvest, uint64_t id, struct access_counts counts)
{
	if (harvest->keys_group != id / CELL_GROUP) {
		harvest->keys_group = id / CELL_GROUP;
		space_read(harvest->space,
			   harvest->space->agent->base + CELLS_OFFSET +
				   harvest->keys_group * sizeof(struct cell_records),
			   harvest->keys, sizeof(harvest->keys));
	}
	uint64_t member = id % CELL_GROUP;
	bool in_group = harvest->keys[0].is_group;
	union cell_key key = harvest->keys[in_group ? 0 : member];
	struct page_accesses row = {
		.page = ((uint64_t)key.page + (in_group ? member : 0)) * HEAP_PAGE_SIZE,
		.site = id < harvest->first_cell ? NO_ID : (uint32_t)key.site_plus_one - 1,
		.counts = counts,
	};
	page_rows_add(key.is_mapping ? &harvest->mapped_pages : &harvest->pages, row);
}

static void add_to_sums(struct harvest *harvest, int64_t gs_offset, const uint64_t *words,
			size_t count)
{
	if (!harvest->sums)
		harvest->sums = g_new0(struct cell_counters, CELLS_AT_ONCE);
	uint64_t *sums =
		(uint64_t *)harvest->sums + (gs_offset - harvest->sums_offset) / sizeof(*sums);
	for (size_t i = 0; i < count; i++)
		sums[i] += words[i];
}

static void list_sums(struct harvest *harvest)
{
	g_autofree struct cell_counters *sums = g_steal_pointer(&harvest->sums);
	for (size_t i = 0; sums && i < CELLS_AT_ONCE; i++) {
		struct access_counts counts = { .loads = tally_count(sums[i].loads),
						.stores = tally_count(sums[i].stores),
						.bytes_loaded = tally_bytes(sums[i].loads),
						.bytes_stored = tally_bytes(sums[i].stores) };
		if (counts.loads || counts.stores)
			list_cell(harvest, harvest->sums_offset / sizeof(*sums) + i, counts);
	}
}

static void read_cells(struct harvest *harvest)
{
	const struct agent_link *link = harvest->space->agent;
	const int64_t step = CELLS_AT_ONCE * sizeof(struct cell_counters);
	uint32_t cell_count = space_peek(harvest->space, AGENT_ADDRESS(link, cell_count));
	int64_t end = (int64_t)MIN(cell_count * sizeof(struct cell_counters), THREAD_STRIDE);
	for (int64_t from = 0; from < end; from += step) {
		harvest->sums_offset = from;
		for (uint32_t slot = 0; slot < link->slots->len; slot++)
			visit_counters(harvest, gs_base_of(link->base, slot), from,
				       MIN(from + step, end), add_to_sums);
		list_sums(harvest);
	}
}

static void add_accessors(struct harvest *harvest, int64_t gs_offset, const uint64_t *words,
			  size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t accessor = (accessor_offset(0) - gs_offset) / sizeof(*words) - i;
		if (words[i] && accessor < harvest->space->agent->cache->probes->len)
			harvest->accessor_counts[accessor] += words[i];
	}
}

static void read_accessors(struct harvest *harvest)
{
	const struct agent_link *link = harvest->space->agent;
	int64_t lowest = accessor_offset(link->cache->probes->len) & -HEAP_PAGE_SIZE;
	for (uint32_t slot = 0; slot < link->slots->len; slot++)
		visit_counters(harvest, gs_base_of(link->base, slot), lowest, SHADOW_DIRECTORY,
			       add_accessors);
}

static void send_accesses(struct space *space)
{
	const struct agent_link *link = space->agent;
	struct agent_generation generation;
	if (!link || !link->counts_accesses || space->id == NO_ID ||
	    space_read(space, AGENT_ADDRESS(link, generation), &generation, sizeof(generation)) !=
		    sizeof(generation))
		return;
	const GArray *probes = link->cache->probes;
	g_autoptr(GString) pages = g_string_new(NULL);
	g_autoptr(GString) mapped_pages = g_string_new(NULL);
	g_autoptr(GArray) accessors = g_array_new(false, false, sizeof(struct accessor));
	g_autofree uint64_t *counts = g_new0(uint64_t, probes->len + 1);
	struct harvest harvest = { space,
				   proc_open(space_witness(space), "pagemap", O_RDONLY),
				   generation.first_cell,
				   { .bytes = pages },
				   { .bytes = mapped_pages },
				   .accessor_counts = counts,
				   .keys_group = UINT64_MAX };
	read_cells(&harvest);
	read_accessors(&harvest);
	if (harvest.pagemap_fd >= 0)
		close(harvest.pagemap_fd);
	for (size_t i = 0; i < probes->len; i++) {
		const struct probe *probe = &g_array_index(probes, struct probe, i);
		if (counts[i])
			g_array_append_vals(
				accessors,
				&(struct accessor){
					registry_instruction(space, probe->module, probe->offset),
					probe->load ? counts[i] : 0, probe->store ? counts[i] : 0,
					probe->instruction },
				1);
	}
	// Memory that vanished meanwhile has read as zeros.
	if (!space_peek(space, AGENT_ADDRESS(link, thread_stride)))
		return;
	struct accesses accesses = { page_rows_of(&harvest.pages),
				     (const struct accessor *)(void *)accessors->data,
				     accessors->len, page_rows_of(&harvest.mapped_pages) };
	uplink_send_event(space->supervisor->uplink,
			  (struct event){ EVENT_ACCESSES, space->id, .accesses = accesses });
}

void harvest_accesses(struct space *space)
{
	send_accesses(space);
	registry_name_generated_code(space);
}

void take_back_counts(const struct thread *thread, uint32_t offset, const uint64_t probed_cells[2])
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
		size_t count = cell ? probe_updates(probe, accessor, updates) : 0;
		for (size_t i = 0; i < count && progress >= probe->update_ends[i]; i++) {
			uint64_t counter = gs_base_of(link->base, thread->slot) +
					   updates[i].offset + (updates[i].of_cell ? cell : 0);
			space_poke(thread->space, counter, uint64_t,
				   space_peek(thread->space, counter) - updates[i].amount);
		}
		// An instruction's second operand may be the only one with a probe.
		if (!probe->operand || !accessor || probe[-1].offset != probe->offset ||
		    probe[-1].operand)
			return;
	}
}

bool lies_in_watched_block(const struct thread *viewer, uint64_t address)
{
	const struct space *space = viewer->space;
	uint64_t directory = gs_base_of(space->agent->base, viewer->slot) + SHADOW_DIRECTORY;
	uint64_t pages =
		space_peek(space, directory + (uint16_t)(address >> 32) * sizeof(uint64_t));
	uint64_t entry = pages ? space_peek(space, pages + (uint32_t)address / HEAP_PAGE_SIZE *
								   sizeof(uint64_t))
			       : 0;
	if ((int64_t)entry > 0)
		entry = space_peek(space, entry + (uint32_t)address / 8 * sizeof(uint32_t));
	return (uint32_t)entry;
}
