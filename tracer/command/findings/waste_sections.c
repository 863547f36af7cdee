// The sections on memory that is not used: blocks that are never touched, live bytes that are cold,
// and blocks that are written but never read. Each needs a count of 0 to prove something.
#include "tracer/command/findings/sums.h"

enum {
	// A block's first and last pages may well be cold, so less than this is no waste.
	NOTABLE_COLD_BYTES = 16 * HEAP_PAGE_SIZE,
	NOTABLE_UNREAD_BYTES = HEAP_PAGE_SIZE,
};

static void sum_if_counts_are_final(struct section *section, const struct site_ranking *ranking)
{
	if (!section->finder->profile->base && process_counts_are_final(section->process))
		section_sum_sites(section, ranking);
}

static bool is_untouched(const struct profile_site *site)
{
	return site->watched && !site->totals.loads && !site->totals.stores;
}

static uint64_t untouched_weight(const struct profile_site *site)
{
	return is_untouched(site) ? magnitude(site->totals.bytes_allocated) : 0;
}

static void describe_blocks(const struct section *section, struct finding *row,
			    const struct profile_site *sum)
{
	static const struct measure blocks = { "allocations", "Blocks", UNIT_COUNT, "block" };
	finding_add_metric(section, row, METRIC_ALLOCATED, sum);
	finding_add_figure(section, row, &blocks, sum->totals.allocations);
}

static void find_untouched(struct section *section)
{
	sum_if_counts_are_final(section,
				RANKING(.weigh = untouched_weight, .describe = describe_blocks));
}

const struct section_kind untouched_section = {
	.id = "untouched",
	.title = "Allocated and never touched, unless by system calls",
	.label = "Never touched",
	.help = "Blocks that no instruction of the program read or wrote. The kernel may have.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.find = find_untouched,
};

// A site that is wholly untouched has its row above.
static uint64_t cold_weight(const struct profile_site *site)
{
	return site->watched && !is_untouched(site) ? magnitude(site->totals.cold_bytes) : 0;
}

static void describe_cold(const struct section *section, struct finding *row,
			  const struct profile_site *sum)
{
	finding_add_metric(section, row, METRIC_COLD, sum);
	if (!row->is_caller)
		finding_add_title(row, "of %s", units_size(sum->totals.live_bytes).text);
}

// With --min-size, the small blocks of a watched site would pass for cold.
static void find_cold(struct section *section)
{
	if (!section->process->selective)
		sum_if_counts_are_final(section,
					RANKING(.weigh = cold_weight, .describe = describe_cold,
						.least_weight = NOTABLE_COLD_BYTES));
}

const struct section_kind cold_section = {
	.id = "cold",
	.title = "Cold memory: live bytes that were never touched, unless by system calls",
	.label = "Cold",
	.help = "Live bytes on pages where no instruction accessed a block of their site.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_COLD,
	.find = find_cold,
};

// What realloc copies is read by the allocator, whose accesses are not counted.
static uint64_t unread_weight(const struct profile_site *site)
{
	bool unread = site->totals.stores && !site->totals.loads && !site->passed_on;
	return unread ? magnitude(site->totals.bytes_allocated) : 0;
}

static void describe_unread(const struct section *section, struct finding *row,
			    const struct profile_site *sum)
{
	describe_blocks(section, row, sum);
	finding_add_metric(section, row, METRIC_STORES, sum);
}

static void find_unread(struct section *section)
{
	sum_if_counts_are_final(section,
				RANKING(.weigh = unread_weight, .describe = describe_unread,
					.least_weight = NOTABLE_UNREAD_BYTES));
}

const struct section_kind unread_section = {
	.id = "unread",
	.title = "Written but never read, unless by system calls",
	.label = "Never read",
	.help = "Blocks that the program stored to and never loaded from. The kernel may have read "
		"them.",
	.layout = LAYOUT_TABLE,
	.rows = 3,
	.needs = METRIC_LOADS,
	.find = find_unread,
};
