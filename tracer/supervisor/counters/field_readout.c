// Turns the agent's tables of field counters into rows, one area at a time. The target can write
// anything there, so every table is checked.
#include "tracer/supervisor/counters/field_readout.h"

#include <string.h>

#include "tracer/base/bisect.h"
#include "tracer/base/order.h"
#include "tracer/supervisor/counters/readout.h"

struct located_table {
	uint32_t first;
	uint32_t length;
	uint32_t period;
	uint32_t site;
};

struct field_area {
	struct field_counter counters[FIELDS_PER_AREA];
	struct run_marks marks[FIELDS_PER_AREA];
};

static int by_first(const void *left, const void *right)
{
	return ORDER(((const struct located_table *)left)->first,
		     ((const struct located_table *)right)->first);
}

static GArray *list_tables(struct space *space, const struct agent_generation *generation)
{
	g_autoptr(GArray) entries = read_agent_table(space, generation->field_tables);
	GArray *tables = g_array_new(false, false, sizeof(struct located_table));
	for (guint i = 0; i < entries->len; i++) {
		struct table_slot entry = g_array_index(entries, struct table_slot, i);
		union field_table table = { entry.value };
		struct located_table located = { table.first, table.length, table.period,
						 entry.key / TABLES_PER_SITE };
		if (table.first && table.first / CELLS_PER_AREA < MAX_FIELD_AREAS &&
		    table.first % CELLS_PER_AREA + table.length <= FIELDS_PER_AREA &&
		    located.site < generation->site_count)
			g_array_append_val(tables, located);
	}
	g_array_sort(tables, by_first);
	return tables;
}

// Counts add up over threads, but widths and accessors do not.
static void add_to_area(void *context, int64_t gs_offset, const uint64_t *words, size_t count)
{
	struct field_area *area = context;
	size_t first = gs_offset / sizeof(struct field_counter) % CELLS_PER_AREA;
	count = count * sizeof(*words) / sizeof(struct field_counter);
	for (size_t i = 0; i < count; i++) {
		if (first + i >= FIELDS_PER_AREA) {
			const struct run_marks *marks = (const struct run_marks *)words + i;
			struct run_marks *sum = &area->marks[first + i - FIELDS_PER_AREA];
			for (int store = 0; store < 2; store++) {
				for (size_t size = 0; size < G_N_ELEMENTS(*sum->by_width); size++)
					sum->by_width[store][size] += marks->by_width[store][size];
			}
			continue;
		}
		const struct field_counter *term = (const struct field_counter *)words + i;
		struct field_counter *sum = &area->counters[first + i];
		if (term->load_accessor && (!sum->load_accessor || term->loads > sum->loads))
			sum->load_accessor = term->load_accessor;
		if (term->store_accessor && (!sum->store_accessor || term->stores > sum->stores))
			sum->store_accessor = term->store_accessor;
		sum->wide_accessor = sum->wide_accessor ?: term->wide_accessor;
		sum->loads += term->loads;
		sum->stores += term->stores;
		sum->load_widths |= term->load_widths;
		sum->store_widths |= term->store_widths;
	}
}

// The runs that are under way as a table is walked: by kind, element size and offset in that.
struct open_runs {
	uint32_t counts[2][4][8];
	uint32_t open_count; // So many of those are not 0.
	uint32_t accessor;
};

static void add_runs(struct open_runs *runs, const struct run_marks *marks, uint32_t offset,
		     struct field_counter *counter)
{
	runs->accessor = counter->wide_accessor ?: runs->accessor;
	if (!runs->open_count && !memcmp(marks, &(struct run_marks){ 0 }, sizeof(*marks)))
		return;
	for (int store = 0; store < 2; store++) {
		for (size_t size = 0; size < G_N_ELEMENTS(*marks->by_width); size++) {
			uint32_t *open = &runs->counts[store][size][offset & ((1U << size) - 1)];
			// NOLINTNEXTLINE(clang-analyzer-core.*): it begins as 0.
			runs->open_count -= *open != 0;
			*open += marks->by_width[store][size];
			runs->open_count += *open != 0;
			if (!*open)
				continue;
			*(store ? &counter->stores : &counter->loads) += *open;
			*(store ? &counter->store_widths : &counter->load_widths) |= 1U << size;
			counter->wide_accessor = runs->accessor;
		}
	}
}

static uint32_t widest(uint16_t widths)
{
	uint32_t width = 1U << 15;
	while (width > widths)
		width /= 2;
	return width;
}

static struct site_fields read_table(struct space *space, const struct field_area *area,
				     const struct located_table *table)
{
	GArray *fields = g_array_new(false, false, sizeof(struct field));
	struct open_runs runs = { 0 };
	bool has_runs = false;
	for (uint32_t offset = 0; offset < table->length; offset++) {
		uint32_t cell = field_cell(table->first + offset) % CELLS_PER_AREA;
		struct field_counter counter = area->counters[cell];
		// Every run begins at a field that has a wide accessor.
		has_runs |= counter.wide_accessor;
		if (has_runs)
			add_runs(&runs, &area->marks[cell], offset, &counter);
		if (!counter.loads && !counter.stores)
			continue;
		struct field field = { offset,
				       widest(counter.load_widths | (counter.loads != 0)),
				       widest(counter.store_widths | (counter.stores != 0)),
				       { frame_of_accessor(space, counter.load_accessor),
					 frame_of_accessor(space, counter.store_accessor),
					 frame_of_accessor(space, counter.wide_accessor) },
				       counter.loads,
				       counter.stores };
		g_array_append_val(fields, field);
	}
	struct site_fields read = { table->site, table->period, .field_count = fields->len };
	read.fields = (void *)g_array_free(fields, false);
	return read;
}

static void clear_site(void *site)
{
	g_free((void *)((struct site_fields *)site)->fields);
}

struct field_readout read_fields(struct space *space, int pagemap_fd,
				 const struct agent_generation *generation)
{
	struct field_readout readout = { list_tables(space, generation),
					 g_array_new(false, false, sizeof(struct site_fields)) };
	g_array_set_clear_func(readout.sites, clear_site);
	g_autofree struct field_area *area = g_new0(struct field_area, 1);
	int64_t area_offset = -1;
	FOR_EACH_ELEMENT (const struct located_table, table, readout.tables) {
		int64_t offset = (int64_t)(table->first / CELLS_PER_AREA * sizeof(*area));
		if (offset != area_offset) {
			area_offset = offset;
			memset(area, 0, sizeof(*area));
			visit_counters(space, pagemap_fd, offset, offset + (int64_t)sizeof(*area),
				       add_to_area, area);
		}
		struct site_fields site = read_table(space, area, table);
		if (site.field_count)
			g_array_append_val(readout.sites, site);
		else
			clear_site(&site);
	}
	return readout;
}

void field_readout_clear(struct field_readout *readout)
{
	g_array_unref(readout->tables);
	g_array_unref(readout->sites);
}

uint32_t site_of_field(const struct field_readout *readout, uint32_t field, uint32_t *ret_offset)
{
	const GArray *tables = readout->tables;
	if (!tables->len || field < g_array_index(tables, struct located_table, 0).first)
		return NO_ID;
	const struct located_table *table =
		&g_array_index(tables, struct located_table,
			       LAST_UP_TO(tables, struct located_table, first, field));
	// A remainder must not pass for an offset near the block's start.
	*ret_offset =
		field - table->first + (table->period ? GIB / table->period * table->period : 0);
	return field - table->first < table->length ? table->site : NO_ID;
}
