// The sections on where the memory goes: what is live, what was held at the peak, what was
// allocated, and what keeps pages in use.
#include "tracer/command/findings/block_habits.h"

static void describe_live(const struct section *section, struct finding *row,
			  const struct profile_site *sum)
{
	finding_add_metric(section, row, METRIC_LIVE, sum);
	finding_add_metric(section, row, METRIC_LIVE_BLOCKS, sum);
}

// Once a program has exited and been checked, what it still held is of little interest.
static bool live_is_notable(const struct section *section)
{
	return section->finder->profile->base || !section->process->checked ||
	       section->process->end.kind != END_EXIT;
}

const struct section_kind live_section = {
	.id = "live",
	.title = "Still allocated",
	.label = "Not freed",
	.help = "Blocks that were live at the end, leaked or not.",
	.layout = LAYOUT_TABLE,
	.rows = 5,
	.is_notable = live_is_notable,
	.essential = true,
	.ranking = RANKING(METRIC_LIVE, .describe = describe_live),
};

static void find_peak(struct section *section)
{
	const struct profile_process *process = section->process;
	section_sum_sites(section, RANKING(.metric = METRIC_PEAK));
	struct profile_site runtime = { 0 };
	for (size_t i = 0; i < process->site_count && !section->finder->profile->base; i++) {
		const struct profile_site *site = &process->sites[i];
		if (site->totals.peak_bytes && site_number(process, i) != NO_ID &&
		    site_is_noise(section->finder, site))
			totals_add(&runtime.totals, &site->totals, 1);
	}
	// Without this row the shares would not add up.
	if (runtime.totals.peak_bytes > MAX(process->totals.peak_bytes / 10, 0)) {
		struct finding *row = section_add_row(section);
		finding_add_with_share(section, row, METRIC_PEAK, &runtime);
		finding_add_remark(row, "the runtime's own buffers and tables");
	}
}

const struct section_kind peak_section = {
	.id = "peak",
	.title = "Held at the peak",
	.label = "Peak",
	.help = "The bytes that each line held when the heap was largest.",
	.layout = LAYOUT_TABLE,
	.rows = 5,
	.essential = true,
	.find = find_peak,
};

// Calls decide the order, and among equals the bytes do.
static uint64_t allocation_weight(const struct profile_site *site)
{
	uint64_t calls = magnitude(site->totals.allocations);
	return calls ? calls << 8 | g_bit_storage(magnitude(site->totals.bytes_allocated)) : 0;
}

static void describe_allocations(const struct section *section, struct finding *row,
				 const struct profile_site *sum)
{
	finding_add_with_share(section, row, METRIC_ALLOCATIONS, sum);
	finding_add_metric(section, row, METRIC_ALLOCATED, sum);
	finding_add_habits(section, row);
}

const struct section_kind allocation_section = {
	.id = "allocations",
	.title = "Most allocations",
	.label = "Allocations",
	.help = "The lines that call the allocator most often.",
	.layout = LAYOUT_TABLE,
	.rows = 5,
	.essential = true,
	.ranking = RANKING(.weigh = allocation_weight, .describe = describe_allocations),
};

// Unless memory is turned over, the peak has already shown who allocates the most bytes.
static bool is_turned_over(const struct section *section)
{
	const struct profile_process *process = section->process;
	return process->site_count > MAX(section->limit, allocation_section.rows) &&
	       process->totals.bytes_allocated >= NOTABLE_BYTES &&
	       process->totals.bytes_allocated / 2 > process->totals.peak_bytes;
}

const struct section_kind volume_section = {
	.id = "bytes_allocated",
	.title = "Most bytes allocated",
	.label = "Bytes allocated",
	.help = "The bytes that each line asked for in all, freed or not.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.is_notable = is_turned_over,
	.ranking = RANKING(.metric = METRIC_ALLOCATED),
};

static void describe_pinning(const struct section *section, struct finding *row,
			     const struct profile_site *sum)
{
	static const struct measure pinned = { "pinned_bytes", "Pinned", UNIT_BYTES, NULL };
	finding_add_figure(section, row, &pinned, sum->totals.pinned_pages * HEAP_PAGE_SIZE);
	if (!row->is_caller)
		finding_add_title(
			row, "pinned by %s in %s", units_size(sum->totals.live_bytes).text,
			show_counted(section->finder->profile, sum->totals.live_blocks, "block")
				.text);
}

static bool is_fragmented(const struct section *section)
{
	const struct profile_process *process = section->process;
	return process->pinned_pages >= NOTABLE_BYTES / HEAP_PAGE_SIZE &&
	       process->pinned_pages >= process->occupied_pages / 8;
}

const struct section_kind pinning_section = {
	.id = "fragmentation",
	.title = "Fragmentation: nearly empty pages that small blocks pin",
	.label = "Pinning pages",
	.help = "Lines whose few small blocks keep nearly empty pages in use.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_PINNED_PAGES,
	.is_notable = is_fragmented,
	.ranking = RANKING(METRIC_PINNED_PAGES, .describe = describe_pinning),
};
