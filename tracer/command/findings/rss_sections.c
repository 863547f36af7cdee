// Where the RSS is: its parts, the stacks that mapped it, and why the allocator keeps what is free.
#include "tracer/command/findings/sums.h"

// A program that has exited was meant to use memory, and may have freed it all on its way out. So
// it takes far more to be worth a word.
enum {
	NOTABLE_RSS = 8 << 20,
	NOTABLE_SINCE_ATTACH = 2 << 20,
	NOTABLE_AT_EXIT = 32 << 20,
	BLOCK_OVERHEAD = 16, // About what an allocator's header and rounding add to a block.
};

static int64_t notable_bytes(const struct profile_process *process)
{
	if (process->origin == ORIGIN_ATTACH)
		return NOTABLE_SINCE_ATTACH;
	bool exited = process->end.kind == END_EXIT || process->crash;
	return exited ? NOTABLE_AT_EXIT : NOTABLE_RSS;
}

static int64_t part_of(const struct profile_process *process, enum rss_part part)
{
	return (int64_t)process->memory.usage->parts[part];
}

static void add_part(struct finding *row, int64_t bytes, int64_t total, const char *words)
{
	if (bytes >= total / 100 && bytes)
		finding_add_remark(row, "%s %s %s", row->remark ? "," : ":", units_size(bytes).text,
				   words);
}

static void find_rss(struct section *section)
{
	const struct profile_process *process = section->process;
	const struct profile_memory *memory = &process->memory;
	if (!memory->usage)
		return;
	struct finding *row = section_add_row(section);
	finding_add_title(row, "%s", units_size(memory->rss).text);
	if (process->origin != ORIGIN_EXEC && memory->rss_at_start)
		finding_add_title(row, ", from %s", units_size(memory->rss_at_start).text);
	add_part(row, part_of(process, RSS_LIVE) - memory->older_bytes, memory->rss, "live");
	add_part(row, memory->older_bytes, memory->rss,
		 process->origin == ORIGIN_EXEC ? "unseen heap" : "older heap");
	add_part(row, part_of(process, RSS_FREE), memory->rss, "free in malloc");
	for (enum rss_part part = RSS_MAPPED; part < RSS_PART_COUNT; part++)
		add_part(row, part_of(process, part), memory->rss, rss_part_name(part));
}

static bool is_large(const struct section *section)
{
	return section->process->origin == ORIGIN_ATTACH ||
	       section->process->memory.rss >= NOTABLE_RSS;
}

// Returns by how much a part has grown. Of a forked process only its new mappings tell.
static int64_t growth_of(const struct profile_process *process, enum rss_part part)
{
	const struct profile_memory *memory = &process->memory;
	if (memory->parts_at_start)
		return part_of(process, part) - (int64_t)memory->parts_at_start[part];
	if (process->origin == ORIGIN_EXEC)
		return part_of(process, part);
	int64_t mapped = 0;
	for (size_t i = 0; part == RSS_MAPPED && i < memory->mapping_count; i++)
		value_add(&mapped, memory->mappings[i].resident_bytes, 1);
	return mapped;
}

// Returns whether the part makes up much of a notable growth.
static bool has_grown(const struct profile_process *process, enum rss_part part)
{
	const struct profile_memory *memory = &process->memory;
	int64_t growth = memory->rss - memory->rss_at_start;
	return memory->usage && growth >= notable_bytes(process) &&
	       growth_of(process, part) >= MAX(growth / 4, notable_bytes(process));
}

static void describe_mappings(const struct section *section, struct finding *row,
			      const struct profile_site *sum)
{
	static const struct measure resident = { "resident_bytes", "Resident", UNIT_BYTES, NULL };
	static const struct measure calls = { "calls", "Calls", UNIT_COUNT, "call" };
	finding_add_figure(section, row, &resident, sum->totals.live_bytes);
	finding_add_figure(section, row, &calls, sum->totals.allocations);
	if (sum->watched && !row->is_caller)
		finding_add_remark(
			row, "; %s, %s",
			show_counted(section->finder->profile, sum->totals.loads, "load").text,
			show_counted(section->finder->profile, sum->totals.stores, "store").text);
	if (sum->totals.bytes_allocated / 2 > sum->totals.live_bytes && !row->is_caller)
		finding_add_title(row, "(%s mapped)", units_size(sum->totals.bytes_allocated).text);
	row->stack.allocator = NO_ID;
	g_clear_pointer(&row->sites, g_array_unref);
}

// Returns the root that holds the most of the mappings, if that is a third of them, or else NULL.
static const struct profile_root *holder_of_mappings(const struct profile_process *process)
{
	const struct profile_root *best = NULL;
	int64_t most = 0;
	for (size_t i = 0; i < process->memory.mapping_count; i++)
		value_add(&most, process->memory.mappings[i].resident_bytes / 3, 1);
	for (size_t i = 0; i < process->structure.root_count; i++) {
		if (process->structure.roots[i].mapped_bytes > most) {
			best = &process->structure.roots[i];
			most = best->mapped_bytes;
		}
	}
	return best;
}

// Mappings are summed as if they were sites, with their resident bytes as the live ones.
static void find_mappings(struct section *section)
{
	const struct profile_process *process = section->process;
	const struct profile_memory *memory = &process->memory;
	g_autofree struct profile_site *sites = g_new(struct profile_site, memory->mapping_count);
	for (size_t i = 0; i < memory->mapping_count; i++) {
		const struct profile_mapping *mapping = &memory->mappings[i];
		sites[i] = (struct profile_site){
			.allocator = mapping->stack.allocator,
			.frames = mapping->stack.frames,
			.depth = mapping->stack.depth,
			.truncated = mapping->stack.truncated,
			.watched = mapping->counted,
			.totals = { .allocations = mapping->calls,
				    .loads = mapping->loads,
				    .stores = mapping->stores,
				    .bytes_allocated = mapping->live_bytes,
				    .live_bytes = mapping->resident_bytes },
		};
	}
	struct profile_process stand_in = *process;
	stand_in.sites = sites;
	stand_in.site_numbers = NULL;
	stand_in.site_count = memory->mapping_count;
	section->process = &stand_in;
	section_sum_sites(
		section, RANKING(METRIC_LIVE, .describe = describe_mappings, .with_runtime = true));
	section->process = process;
}

static bool has_large_mappings(const struct section *section)
{
	const struct profile_process *process = section->process;
	return has_grown(process, RSS_MAPPED) ||
	       (process->memory.usage &&
		growth_of(process, RSS_MAPPED) >= MAX(NOTABLE_RSS, process->memory.rss / 8));
}

// Names the place that has mapped the most, if that is much of `bytes`.
static void append_mapper(GString *text, const struct profile_process *process, int64_t bytes,
			  bool follows_holder)
{
	struct finder *finder = finder_new(process->profile, (struct finder_settings){ .top = 1 });
	struct section *section = section_new(&mapping_section, finder, process);
	find_mappings(section);
	const struct finding *row = section->rows->len ? section->rows->pdata[0] : NULL;
	if (row && row->stack.depth && row->figures[0].value >= bytes / 4) {
		struct blame_walk walk =
			blame_begin(finder->blame, row->stack.frames, row->stack.depth);
		const struct place_label *label = walk.label;
		g_string_append_printf(text, ", %s%sby %s", follows_holder ? "mapped " : "",
				       row->figures[0].value >= bytes - bytes / 10 ? ""
				       : follows_holder				   ? "mostly "
										   : "most ",
				       label->text);
		// An offset in a stripped module says little by itself.
		blame_step(finder->blame, &walk, true);
		if (!label->named && walk.label && walk.label->named)
			g_string_append_printf(text, " under %s", walk.label->name);
	}
	section_free(section);
	finder_free(finder);
}

static char *rss_growth_alarm(const struct profile_process *process)
{
	static const char *const where[] = { [RSS_MAPPED] = "mapped outside malloc",
					     [RSS_STACKS] = "in the stacks of threads",
					     [RSS_OTHER] = "outside malloc" };
	enum rss_part most = RSS_PART_COUNT;
	for (enum rss_part part = 0; part < G_N_ELEMENTS(where); part++) {
		if (where[part] && has_grown(process, part) &&
		    (most == RSS_PART_COUNT || growth_of(process, part) > growth_of(process, most)))
			most = part;
	}
	if (most == RSS_PART_COUNT)
		return NULL;
	int64_t growth = process->memory.rss - process->memory.rss_at_start;
	int64_t bytes = MIN(growth_of(process, most), growth);
	GString *text = g_string_new(NULL);
	g_string_printf(text, "RSS grew by %s: %s %s", units_size(growth).text,
			units_size(bytes).text, where[most]);
	const struct profile_root *holder = most == RSS_MAPPED ? holder_of_mappings(process) : NULL;
	if (holder)
		g_string_append_printf(text, ", held by %s", holder->name);
	if (most == RSS_MAPPED)
		append_mapper(text, process, bytes, holder != NULL);
	return g_string_free(text, false);
}

// Returns the free part without what the live blocks' headers and rounding take, which nothing can
// cure. With --check-accesses, the padding and the quarantine hide what there is.
static int64_t curable_bytes(const struct profile_process *process)
{
	if (process->mode == MODE_CHECK_ACCESSES)
		return 0;
	int64_t free_bytes = part_of(process, RSS_FREE);
	uint64_t blocks = MIN(magnitude(process->totals.live_blocks), MAX_RSS);
	int64_t free_pages = (int64_t)MIN(process->memory.usage->free_page_bytes, MAX_RSS);
	return MAX(free_bytes - (int64_t)blocks * BLOCK_OVERHEAD, MIN(free_pages, free_bytes));
}

// Returns whether one of `parts` equal parts of RSS is free, or more.
static bool holds_much_free(const struct profile_process *process, int parts)
{
	return process->memory.usage &&
	       curable_bytes(process) >=
		       MAX(process->memory.rss / parts, MAX(NOTABLE_RSS, notable_bytes(process)));
}

static bool lies_in_thread_arenas(const struct profile_process *process)
{
	const struct memory_usage *usage = process->memory.usage;
	return usage->thread_arenas > 1 &&
	       usage->thread_arena_free_bytes > usage->parts[RSS_FREE] / 2;
}

static struct finding *add_cause(struct section *section, uint64_t bytes)
{
	static const struct measure free_bytes = { "free_bytes", "Free", UNIT_BYTES, NULL };
	struct finding *row = section_add_row(section);
	finding_add_figure(section, row, &free_bytes, (int64_t)bytes);
	return row;
}

static void find_free_memory(struct section *section)
{
	const struct profile_process *process = section->process;
	const struct memory_usage *usage = process->memory.usage;
	if (!usage || curable_bytes(process) < NOTABLE_BYTES)
		return;
	uint64_t curable = curable_bytes(process), least = curable / 8;
	if (lies_in_thread_arenas(process))
		finding_add_title(
			add_cause(section, usage->thread_arena_free_bytes),
			"in the arenas of %u threads; with MALLOC_ARENA_MAX=2 they share it",
			usage->thread_arenas);
	if (usage->free_page_bytes > least)
		finding_add_title(add_cause(section, usage->free_page_bytes), "on empty pages; %s",
				  usage->is_glibc ? "malloc_trim(0) or a low "
						    "MALLOC_TRIM_THRESHOLD_ gives them back"
						  : "a shorter purge delay in the allocator gives "
						    "them back");
	if (process->memory.pinning_site && usage->pinned_bytes > least) {
		struct finding *row = add_cause(section, usage->pinned_bytes);
		finding_add_title(row, "pinned below the blocks of");
		finding_set_stack(section, row, process->memory.pinning_site);
	}
	if (curable > usage->free_page_bytes + least)
		finding_add_title(add_cause(section, curable - usage->free_page_bytes),
				  "between live blocks; allocate those that last long apart");
}

static bool is_much_free(const struct section *section)
{
	return holds_much_free(section->process, 8);
}

static char *free_memory_alarm(const struct profile_process *process)
{
	if (!holds_much_free(process, 4))
		return NULL;
	GString *text = g_string_new(NULL);
	g_string_printf(text, "%s of the RSS is free but held by malloc",
			units_size(part_of(process, RSS_FREE)).text);
	if (lies_in_thread_arenas(process))
		g_string_append_printf(text, ", in %u arenas",
				       process->memory.usage->thread_arenas);
	return g_string_free(text, false);
}

const struct section_kind rss_section = {
	.id = "rss",
	.title = "Where the RSS is",
	.label = "RSS",
	.layout = LAYOUT_SUMMARY,
	.is_notable = is_large,
	.find = find_rss,
};

const struct section_kind mapping_section = {
	.id = "mappings",
	.title = "Mapped outside malloc, and resident",
	.label = "Mappings",
	.help = "Lines that took memory from the kernel themselves, with mmap, mremap or brk.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.essential = true,
	.is_notable = has_large_mappings,
	.find = find_mappings,
	.alarm = rss_growth_alarm,
	.leads = true,
	.is_warning = true,
};

const struct section_kind free_memory_section = {
	.id = "free_memory",
	.title = "Free, but held by malloc",
	.label = "Held free",
	.help = "Why the allocator keeps freed memory resident, and the cure. The rows overlap.",
	.layout = LAYOUT_TABLE,
	.essential = true,
	.is_notable = is_much_free,
	.find = find_free_memory,
	.alarm = free_memory_alarm,
	.leads = true,
	.is_warning = true,
};
