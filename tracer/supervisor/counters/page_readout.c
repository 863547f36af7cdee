// Reads the access counters out of a target and sends them to the command, and takes back the
// counts of an instruction that has not run.
#include "tracer/supervisor/counters/page_readout.h"

#include <fcntl.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/page_heat.h"
#include "tracer/protocol/page_rows.h"
#include "tracer/supervisor/counters/accessor_readout.h"
#include "tracer/supervisor/counters/line_readout.h"
#include "tracer/supervisor/counters/readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/uplink.h"

enum {
	CELLS_AT_ONCE = 8 * CELL_GROUP,
	NANOSECONDS_PER_MICROSECOND = 1000,
	TIME_PER_READING_TIME = 100
};

struct page_readout {
	struct space *space;
	int pagemap_fd;
	const struct agent_generation *generation;
	struct page_heat *heat;
	// These three are left empty if only the heat is wanted.
	struct page_packer pages;
	struct page_packer mapped_pages;
	GArray *discounts;
	// All threads' counters for some cells, added up. NULL while they are all zero.
	struct cell_counters *sums;
	int64_t sums_offset; // From the GS base.
	uint64_t records_group; // The group of cells that `records` holds.
	struct cell_records records;
};

static void list_cell(struct page_readout *read_out, uint64_t id, struct access_counts counts)
{
	const struct cell_records *records = &read_out->records;
	if (read_out->records_group != id / CELL_GROUP) {
		read_out->records_group = id / CELL_GROUP;
		space_read(read_out->space,
			   read_out->space->agent->base + CELLS_OFFSET +
				   read_out->records_group * sizeof(*records),
			   &read_out->records, sizeof(*records));
	}
	uint64_t member = id % CELL_GROUP;
	bool in_group = records->keys[0].is_group;
	union cell_key key = records->keys[in_group ? 0 : member];
	struct page_accesses row = {
		.page = ((uint64_t)key.page + (in_group ? member : 0)) * HEAP_PAGE_SIZE,
		.site = id < read_out->generation->first_cell ? NO_ID
							      : (uint32_t)key.site_plus_one - 1,
		.counts = counts,
	};
	if (read_out->pages.bytes)
		page_rows_add(key.is_mapping ? &read_out->mapped_pages : &read_out->pages, row);
	if (key.is_mapping)
		return;
	// A running thread may have added to the discount since its counters were read.
	uint64_t accesses = counts.loads + counts.stores;
	uint64_t discount = MIN(discount_of(records->discounts[member], read_out->generation->seed),
				accesses - 1);
	page_heat_add(read_out->heat, row.page, accesses - discount);
	if (discount && read_out->discounts)
		g_array_append_vals(read_out->discounts,
				    &(struct page_discount){ row.page, discount, row.site }, 1);
}

static void add_to_sums(void *context, int64_t gs_offset, const uint64_t *words, size_t count)
{
	struct page_readout *read_out = context;
	if (!read_out->sums)
		read_out->sums = g_new0(struct cell_counters, CELLS_AT_ONCE);
	uint64_t *sums =
		(uint64_t *)read_out->sums + (gs_offset - read_out->sums_offset) / sizeof(*sums);
	for (size_t i = 0; i < count; i++)
		sums[i] += words[i];
}

static void list_sums(struct page_readout *read_out)
{
	g_autofree struct cell_counters *sums = g_steal_pointer(&read_out->sums);
	for (size_t i = 0; sums && i < CELLS_AT_ONCE; i++) {
		struct access_counts counts = { .loads = weighted_accesses(sums[i].loads),
						.stores = weighted_accesses(sums[i].stores),
						.bytes_loaded = weighted_bytes(sums[i].loads),
						.bytes_stored = weighted_bytes(sums[i].stores) };
		if (counts.loads || counts.stores)
			list_cell(read_out, read_out->sums_offset / sizeof(*sums) + i, counts);
	}
}

static void read_cells(struct page_readout *read_out)
{
	const struct agent_link *link = read_out->space->agent;
	const int64_t step = CELLS_AT_ONCE * sizeof(struct cell_counters);
	uint32_t cell_count = space_peek(read_out->space, AGENT_ADDRESS(link, cell_count));
	int64_t end = (int64_t)MIN(cell_count * sizeof(struct cell_counters), THREAD_STRIDE);
	uint8_t is_field_area[MAX_FIELD_AREAS] = { 0 };
	space_read(read_out->space, AGENT_ADDRESS(link, is_field_area), is_field_area,
		   sizeof(is_field_area));
	for (int64_t from = 0; from < end; from += step) {
		uint64_t area = from / sizeof(struct cell_counters) / CELLS_PER_AREA;
		if (area < MAX_FIELD_AREAS && is_field_area[area])
			continue;
		read_out->sums_offset = from;
		visit_counters(read_out->space, read_out->pagemap_fd,
			       MAX(from, LOWEST_SHADOW_VALUE), MIN(from + step, end), add_to_sums,
			       read_out);
		list_sums(read_out);
	}
}

// Memory that has vanished meanwhile has read as zeros, which must not be reported.
static void send_if_whole(struct space *space, struct event event)
{
	if (space_peek(space, AGENT_ADDRESS(space->agent, thread_stride)))
		uplink_send_event(space->supervisor->uplink, event);
}

static void send_layout(struct space *space, int pagemap_fd,
			const struct agent_generation *generation)
{
	struct field_readout fields = read_fields(space, pagemap_fd, generation);
	g_autoptr(GArray) lines = read_shared_lines(space, generation, &fields);
	struct data_layout layout = { (void *)fields.sites->data, fields.sites->len,
				      (void *)lines->data, lines->len };
	send_if_whole(space, (struct event){ EVENT_LAYOUT, space->id, .layout = layout });
	field_readout_clear(&fields);
}

static void send_accesses(struct page_readout *read_out)
{
	g_autoptr(GString) pages = g_string_new(NULL);
	g_autoptr(GString) mapped_pages = g_string_new(NULL);
	g_autoptr(GArray) discounts = g_array_new(false, false, sizeof(struct page_discount));
	read_out->pages.bytes = pages;
	read_out->mapped_pages.bytes = mapped_pages;
	read_out->discounts = discounts;
	read_cells(read_out);
	g_autoptr(GArray) accessors = read_accessors(read_out->space, read_out->pagemap_fd);
	struct accesses accesses = {
		page_rows_of(&read_out->pages),	       (void *)accessors->data, accessors->len,
		page_rows_of(&read_out->mapped_pages), (void *)discounts->data, discounts->len
	};
	send_if_whole(read_out->space,
		      (struct event){ EVENT_ACCESSES, read_out->space->id, .accesses = accesses });
}

static void send_heat(struct space *space, struct page_heat *heat)
{
	g_autoptr(GArray) runs = page_heat_runs(heat, space->heat);
	page_heat_free(space->heat);
	space->heat = heat;
	send_if_whole(space, (struct event){ EVENT_HEAT, space->id,
					     .heat = { 0, (void *)runs->data, runs->len } });
}

static void read_out(struct space *space, bool only_heat)
{
	const struct agent_link *link = space->agent;
	struct agent_generation generation;
	if (!link || !link->counts_accesses || space->id == NO_ID ||
	    space_read(space, AGENT_ADDRESS(link, generation), &generation, sizeof(generation)) !=
		    sizeof(generation))
		return;
	struct page_readout read_out = { space,
					 proc_open(space_live_tid(space), "pagemap", O_RDONLY),
					 &generation, page_heat_new(),
					 .records_group = UINT64_MAX };
	if (only_heat)
		read_cells(&read_out);
	else
		send_accesses(&read_out);
	send_heat(space, read_out.heat);
	if (!only_heat && space->supervisor->options->counts_fields)
		send_layout(space, read_out.pagemap_fd, &generation);
	if (read_out.pagemap_fd >= 0)
		close(read_out.pagemap_fd);
}

void read_out_accesses(struct space *space)
{
	read_out(space, false);
	name_generated_frames(space);
}

static int64_t own_processor_time(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / NANOSECONDS_PER_MICROSECOND;
}

// A large heap is read less often, so that the readings take a small and fixed share of the time.
void read_out_heat_if_due(struct supervisor *supervisor, int64_t now)
{
	if (supervisor->options->mode != MODE_WATCH)
		return;
	if (now >= supervisor->next_heat_reading) {
		int64_t before = own_processor_time();
		FOR_EACH_SPACE (space, supervisor) {
			if (supervisor->next_heat_reading)
				read_out(space, true);
		}
		int64_t earliest = now - supervisor->start_time +
				   (own_processor_time() - before) * TIME_PER_READING_TIME;
		int64_t length = (int64_t)span_length(earliest * NANOSECONDS_PER_MICROSECOND) /
				 NANOSECONDS_PER_MICROSECOND;
		supervisor->next_heat_reading =
			supervisor->start_time + (earliest / length + 1) * length;
	}
	wake_at(supervisor, supervisor->next_heat_reading);
}

bool lies_in_watched_block(const struct thread *viewer, uint64_t address)
{
	const struct space *space = viewer->space;
	uint64_t gs_base = gs_base_of(space->agent->base, viewer->area);
	uint64_t chunk = space_peek(space, shadow_chunk_at(gs_base, address));
	uint64_t entry = chunk ? space_peek(space, shadow_entry_at(chunk, address)) : 0;
	if (is_detailed(entry))
		entry = space_peek(space, shadow_value_at(entry, address));
	return (uint32_t)entry;
}
