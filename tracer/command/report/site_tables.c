// The sections that rank sites by one measure, a line for each.
#include "tracer/command/report/ranking.h"
#include "tracer/command/report/sections.h"
#include "tracer/command/report/stack_text.h"

enum {
	TABLE_ROWS = 5,
	SHORT_TABLE_ROWS = 3,
	// The runtime's own sites are passed over, unless they hold this much.
	NOTABLE_BYTES = 1 << 20,
	RUNTIME_SITES_PASSED = 200,
	// In a shorter run to the program's exit, all that is not freed seems to grow.
	GROWTH_NANOSECONDS = 1000 * 1000 * 1000,
};

struct site_table {
	const char *title;
	unsigned rows;
	weigh_item *weigh;
	void (*print_columns)(struct printer *printer, const struct profile_process *process,
			      const struct profile_site *site);
};

bool site_is_noise(struct printer *printer, const struct profile_site *site)
{
	struct site_info info = { .allocator = site->allocator,
				  .frames = site->frames,
				  .depth = site->depth };
	return magnitude(site->totals.bytes_allocated) < NOTABLE_BYTES &&
	       runtime_site_role(printer->runtime_sites, &info) != ROLE_ORDINARY;
}

static void print_table(struct printer *printer, const struct profile_process *process,
			struct site_table table)
{
	size_t rows = printer_rows(printer, table.rows);
	g_autoptr(GPtrArray) ranked =
		rank_items(process->sites, process->site_count, sizeof(*process->sites),
			   table.weigh, rows + RUNTIME_SITES_PASSED, NULL);
	g_autoptr(GHashTable) lines = stack_lines_new();
	begin_section(printer, table.title);
	for (guint i = 0; i < ranked->len && rows; i++) {
		const struct profile_site *site = ranked->pdata[i];
		if (site_is_noise(printer, site))
			continue;
		begin_row(printer);
		table.print_columns(printer, process, site);
		print_stack_line(printer, site, lines);
		rows--;
	}
}

static const struct totals *totals_of(const void *site)
{
	return &((const struct profile_site *)site)->totals;
}

// Counters are read just before a leak check. Without one they may be older than the blocks, as in
// a trace that was cut, and no count of 0 proves anything.
static bool accesses_are_complete(const struct profile_process *process)
{
	return !process_lacks_check(process);
}

static uint64_t growth_weight(const void *site)
{
	return magnitude(((const struct profile_site *)site)->growth);
}

// What most of the bytes are.
static const char *main_leak_kind(const struct leaks *leaks)
{
	const struct {
		const char *name;
		int64_t bytes;
	} kinds[] = {
		{ "reachable", leaks->kinds[LEAK_REACHABLE].bytes },
		{ "lost", leaks_lost(leaks).bytes },
		{ "possibly lost", leaks->kinds[LEAK_POSSIBLE].bytes },
		{ "suppressed", leaks->suppressed.bytes },
	};
	size_t most = 0;
	for (size_t i = 1; i < G_N_ELEMENTS(kinds); i++) {
		if (kinds[i].bytes > kinds[most].bytes)
			most = i;
	}
	return kinds[most].name;
}

static void print_growth_columns(struct printer *printer, const struct profile_process *process,
				 const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s/s", units_size(site->growth).text);
	print(printer, STYLE_PLAIN, "  now %s", units_size(site->totals.live_bytes).text);
	if (process->checked)
		print(printer, STYLE_PLAIN, ", %s", main_leak_kind(&site->leaks));
	if (site->watched && !site->totals.loads && accesses_are_complete(process))
		print(printer, STYLE_WARNING, " and never %s",
		      site->totals.stores ? "read" : "touched");
	print(printer, STYLE_PLAIN, "  ");
}

void print_growth(struct printer *printer, const struct profile_process *process)
{
	bool exited = process->end.kind == END_EXIT || process->end.kind == END_EXEC;
	if (printer->difference ||
	    (exited && process->end.time - process->start_time < GROWTH_NANOSECONDS))
		return;
	print_table(printer, process,
		    (struct site_table){ "Growing steadily", TABLE_ROWS, growth_weight,
					 print_growth_columns });
}

static uint64_t live_weight(const void *site)
{
	return magnitude(totals_of(site)->live_bytes);
}

static void print_live_columns(struct printer *printer,
			       const struct profile_process *process G_GNUC_UNUSED,
			       const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", show_size(printer, site->totals.live_bytes).text);
	print(printer, STYLE_PLAIN, " %16s  ",
	      show_counted(printer, site->totals.live_blocks, "block").text);
}

// Once a program has exited and been checked, what it still held is of little interest.
void print_live(struct printer *printer, const struct profile_process *process)
{
	if (printer->difference || !process->checked || process->end.kind != END_EXIT)
		print_table(printer, process,
			    (struct site_table){ "Still allocated", TABLE_ROWS, live_weight,
						 print_live_columns });
}

static uint64_t peak_weight(const void *site)
{
	return magnitude(totals_of(site)->peak_bytes);
}

static void print_peak_columns(struct printer *printer, const struct profile_process *process,
			       const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", show_size(printer, site->totals.peak_bytes).text);
	print(printer, STYLE_DIM, " %4s  ",
	      show_share(printer, site->totals.peak_bytes, process->totals.peak_bytes).text);
}

void print_peak(struct printer *printer, const struct profile_process *process)
{
	print_table(printer, process,
		    (struct site_table){ "Held at the peak", TABLE_ROWS, peak_weight,
					 print_peak_columns });
	struct totals runtime = { 0 };
	for (size_t i = 0; i < process->site_count && !printer->difference; i++) {
		const struct profile_site *site = &process->sites[i];
		if (site->totals.peak_bytes && site_is_noise(printer, site))
			totals_add(&runtime, &site->totals, 1);
	}
	// Otherwise the shares above would not add up.
	if (runtime.peak_bytes > process->totals.peak_bytes / 10) {
		begin_row(printer);
		print(printer, STYLE_DIM, "%10s %4s  the runtime's own buffers and tables",
		      units_size(runtime.peak_bytes).text,
		      show_share(printer, runtime.peak_bytes, process->totals.peak_bytes).text);
		end_line(printer);
	}
}

// By calls, and among equals by bytes.
static uint64_t allocation_weight(const void *site)
{
	uint64_t bytes = magnitude(totals_of(site)->bytes_allocated);
	return magnitude(totals_of(site)->allocations) << 8 | (bytes ? g_bit_storage(bytes) : 0);
}

static void print_allocation_columns(struct printer *printer, const struct profile_process *process,
				     const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", show_count(printer, site->totals.allocations).text);
	print(printer, STYLE_DIM, " %4s",
	      show_share(printer, site->totals.allocations, process->totals.allocations).text);
	print(printer, STYLE_PLAIN, " %10s  ",
	      show_size(printer, site->totals.bytes_allocated).text);
}

static uint64_t volume_weight(const void *site)
{
	return magnitude(totals_of(site)->bytes_allocated);
}

static void print_volume_columns(struct printer *printer, const struct profile_process *process,
				 const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", show_size(printer, site->totals.bytes_allocated).text);
	print(printer, STYLE_DIM, " %4s  ",
	      show_share(printer, site->totals.bytes_allocated, process->totals.bytes_allocated)
		      .text);
}

// Unless memory is turned over, the peak has already shown who allocates the most bytes.
void print_allocations(struct printer *printer, const struct profile_process *process)
{
	print_table(printer, process,
		    (struct site_table){ "Most allocations", TABLE_ROWS, allocation_weight,
					 print_allocation_columns });
	if (process->site_count > printer_rows(printer, TABLE_ROWS) &&
	    process->totals.bytes_allocated >= NOTABLE_BYTES &&
	    process->totals.bytes_allocated / 2 > process->totals.peak_bytes)
		print_table(printer, process,
			    (struct site_table){ "Most bytes allocated", SHORT_TABLE_ROWS,
						 volume_weight, print_volume_columns });
}

static uint64_t pinning_weight(const void *site)
{
	return magnitude(((const struct profile_site *)site)->pinned_pages);
}

static void print_pinning_columns(struct printer *printer,
				  const struct profile_process *process G_GNUC_UNUSED,
				  const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", units_size(site->pinned_pages * HEAP_PAGE_SIZE).text);
	print(printer, STYLE_PLAIN, " pinned by %s in %s  ",
	      units_size(site->totals.live_bytes).text,
	      show_counted(printer, site->totals.live_blocks, "block").text);
}

void print_pinning(struct printer *printer, const struct profile_process *process)
{
	if (!printer->difference && process->pinned_pages >= NOTABLE_BYTES / HEAP_PAGE_SIZE &&
	    process->pinned_pages >= process->occupied_pages / 8)
		print_table(printer, process,
			    (struct site_table){
				    "Fragmentation: nearly empty pages that small blocks pin",
				    SHORT_TABLE_ROWS, pinning_weight, print_pinning_columns });
}

static uint64_t access_weight(const void *site)
{
	return magnitude(totals_of(site)->loads) + magnitude(totals_of(site)->stores);
}

static void print_access_columns(struct printer *printer, const struct profile_process *process,
				 const struct profile_site *site)
{
	print_access_counts(printer, process, site->totals.loads, site->totals.stores);
}

void print_accessed_sites(struct printer *printer, const struct profile_process *process)
{
	print_table(printer, process,
		    (struct site_table){ "Most accessed blocks, by allocation site",
					 SHORT_TABLE_ROWS, access_weight, print_access_columns });
}

static uint64_t untouched_weight(const void *item)
{
	const struct profile_site *site = item;
	return site->watched && !access_weight(site) ? magnitude(site->totals.bytes_allocated) : 0;
}

static void print_untouched_columns(struct printer *printer,
				    const struct profile_process *process G_GNUC_UNUSED,
				    const struct profile_site *site)
{
	print(printer, STYLE_BOLD, "%10s", units_size(site->totals.bytes_allocated).text);
	print(printer, STYLE_PLAIN, " %16s  ",
	      show_counted(printer, site->totals.allocations, "block").text);
}

void print_untouched(struct printer *printer, const struct profile_process *process)
{
	if (!printer->difference && accesses_are_complete(process))
		print_table(printer, process,
			    (struct site_table){
				    "Allocated and never touched, unless by system calls",
				    SHORT_TABLE_ROWS, untouched_weight, print_untouched_columns });
}
