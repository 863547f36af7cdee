// The pages and source lines that take the most loads and stores.
#include <inttypes.h>
#include <string.h>

#include "tracer/base/map.h"
#include "tracer/command/report/headline.h"
#include "tracer/command/report/ranking.h"
#include "tracer/command/report/sections.h"
#include "tracer/command/report/stack_text.h"

enum {
	PAGE_ROWS = 3,
	LINE_ROWS = 5,
	// Lines are summed over this many of the busiest instructions for each row shown.
	INSTRUCTIONS_PER_ROW = 400,
	// The system's libraries get rows only if they make this many accesses in all.
	NOTABLE_ACCESSES = 10000,
};

void print_access_counts(struct printer *printer, const struct profile_process *process,
			 int64_t loads, int64_t stores)
{
	const struct totals *totals = &process->totals;
	int load_width = (int)strlen(show_count(printer, totals->loads).text);
	int store_width = (int)strlen(show_count(printer, totals->stores).text);
	print(printer, STYLE_BOLD, "%*s", MAX(load_width, 10), show_count(printer, loads).text);
	print(printer, STYLE_PLAIN, loads == 1 ? " load  " : " loads ");
	print(printer, STYLE_BOLD, "%*s", store_width + 1, show_count(printer, stores).text);
	print(printer, STYLE_PLAIN, stores == 1 ? " store " : " stores");
	int64_t part = loads, whole = totals->loads;
	value_add(&part, stores, 1);
	value_add(&whole, totals->stores, 1);
	print(printer, STYLE_DIM, " %4s  ", show_share(printer, part, whole).text);
}

static uint64_t page_weight(const void *item)
{
	const struct profile_page *page = item;
	return magnitude(page->loads) + magnitude(page->stores);
}

void print_pages(struct printer *printer, const struct profile_process *process)
{
	g_autoptr(GPtrArray) ranked =
		rank_items(process->pages, process->page_count, sizeof(*process->pages),
			   page_weight, printer_rows(printer, PAGE_ROWS), NULL);
	begin_section(printer, "Hottest pages");
	for (guint i = 0; i < ranked->len; i++) {
		const struct profile_page *page = ranked->pdata[i];
		begin_row(printer);
		print_access_counts(printer, process, page->loads, page->stores);
		print(printer, STYLE_PLAIN, "0x%" PRIx64 "  ", page->address);
		const struct profile_site *site =
			page->site_count ? &process->sites[page->sites[0]] : NULL;
		if (site && site_is_noise(printer, site)) {
			print(printer, STYLE_DIM, "(the runtime's own)");
		} else if (site && site->depth) {
			struct headline at =
				headline_find(printer->catalog, site->frames, site->depth);
			print_location(printer,
				       catalog_symbolize(printer->catalog, site->frames[at.frame]),
				       at.location);
		} else {
			print(printer, STYLE_DIM, site ? "(no stack)" : "(allocated earlier)");
		}
		if (page->site_count > 1)
			print(printer, STYLE_DIM, " and %zu more", page->site_count - 1);
		end_line(printer);
	}
}

struct source_line {
	const struct frame_info *frame;
	uint32_t location;
	int64_t loads;
	int64_t stores;
};

// Without line information a function stands for a line, and without a name an instruction.
static char *line_key(const struct source_line *line)
{
	const struct location *location = &line->frame->locations[line->location];
	if (location->file)
		return g_strdup_printf("%u %s", location->line, location->file);
	if (location->function)
		return g_strdup_printf("m%u %s", line->frame->module, location->function);
	return g_strdup_printf("f%u", line->frame->id);
}

static bool is_in_system(const struct catalog *catalog, const struct profile_accessor *accessor)
{
	return runtime_is_system_module(catalog, catalog_frame(catalog, accessor->frame)->module);
}

static bool system_is_notable(const struct catalog *catalog, const struct profile_process *process)
{
	uint64_t accesses = 0;
	for (size_t i = 0; i < process->accessor_count && accesses < NOTABLE_ACCESSES; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		if (is_in_system(catalog, accessor))
			accesses += magnitude(accessor->loads) + magnitude(accessor->stores);
	}
	return accesses >= NOTABLE_ACCESSES;
}

// Reading a module's debug information is slow, so only those with a busy instruction are read.
static GArray *sum_by_line(struct printer *printer, const struct profile_process *process,
			   size_t rows, bool show_system)
{
	GArray *lines = g_array_new(false, false, sizeof(struct source_line));
	g_autoptr(GHashTable) indexes =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct map busy_modules = { 0 };
	for (size_t i = 0; i < MIN(process->accessor_count, rows * INSTRUCTIONS_PER_ROW); i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		if (!show_system && is_in_system(printer->catalog, accessor))
			continue;
		uint32_t module = catalog_frame(printer->catalog, accessor->frame)->module;
		if (lines->len < 2 * rows)
			map_insert(&busy_modules, module);
		else if (!map_find(&busy_modules, module))
			continue;
		struct source_line line = {
			.frame = catalog_symbolize(printer->catalog, accessor->frame),
			.location = headline_find(printer->catalog, &accessor->frame, 1).location,
		};
		char *key = line_key(&line);
		guint index = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, key));
		if (!index)
			index = g_array_append_val(lines, line)->len;
		g_hash_table_insert(indexes, key, GUINT_TO_POINTER(index));
		struct source_line *sum = &g_array_index(lines, struct source_line, index - 1);
		value_add(&sum->loads, accessor->loads, 1);
		value_add(&sum->stores, accessor->stores, 1);
	}
	map_clear(&busy_modules);
	return lines;
}

static uint64_t line_weight(const void *item)
{
	const struct source_line *line = item;
	return magnitude(line->loads) + magnitude(line->stores);
}

void print_accessing_lines(struct printer *printer, const struct profile_process *process)
{
	size_t rows = printer_rows(printer, LINE_ROWS);
	bool show_system = system_is_notable(printer->catalog, process);
	g_autoptr(GArray) lines = sum_by_line(printer, process, rows, show_system);
	g_autoptr(GPtrArray) ranked = rank_items(
		lines->data, lines->len, sizeof(struct source_line), line_weight, rows, NULL);
	begin_section(printer,
		      show_system ? "Source lines that access the heap most"
				  : "Source lines that access the heap most, outside the runtime");
	for (guint i = 0; i < ranked->len; i++) {
		const struct source_line *line = ranked->pdata[i];
		begin_row(printer);
		print_access_counts(printer, process, line->loads, line->stores);
		print_location(printer, line->frame, line->location);
		end_line(printer);
	}
}
