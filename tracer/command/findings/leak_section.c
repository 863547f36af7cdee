// The lines that leak, each with its threads, its callers and the blocks that hang from its own.
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/report_verdict.h"
#include "tracer/command/findings/sums.h"

enum { THREADS_NAMED = 3, POSSIBLE_LEAK_ROWS = 3, HANGERS_NAMED = 3 };

static uint64_t thread_weight(const void *item)
{
	const struct profile_thread *thread = item;
	return MAX(magnitude(thread->leaked.bytes), thread->leaked.blocks != 0);
}

// Returns a struct profile_thread for each thread of the row's sites, with all that it leaked
// there.
static GArray *sum_threads(const struct profile_process *process, const struct finding *row)
{
	GArray *threads = g_array_new(false, false, sizeof(struct profile_thread));
	AUTO_MAP(indexes);
	for (guint i = 0; i < row->sites->len; i++) {
		const struct profile_site *site =
			&process->sites[g_array_index(row->sites, uint32_t, i)];
		for (size_t j = 0; j < site->thread_count; j++) {
			const struct profile_thread *thread = &site->threads[j];
			struct profile_thread first = { .tid = thread->tid, .name = thread->name };
			struct profile_thread *sum =
				map_element(&indexes, (uint32_t)thread->tid, threads, &first);
			amount_add(&sum->leaked, thread->leaked, 1);
		}
	}
	return threads;
}

static void name_threads(const struct profile_process *process, struct finding *row)
{
	g_autoptr(GArray) threads = sum_threads(process, row);
	size_t total;
	g_autoptr(GPtrArray) ranked =
		rank_items(threads->data, threads->len, sizeof(struct profile_thread),
			   thread_weight, THREADS_NAMED, &total);
	for (guint i = 0; i < ranked->len; i++) {
		const struct profile_thread *thread = ranked->pdata[i];
		const char *opening = total == 1 ? " in thread " : " in threads ";
		finding_add_remark(row, "%s%s (%d)", i ? ", " : opening, thread->name, thread->tid);
	}
	if (total > ranked->len)
		finding_add_remark(row, " and %zu more", total - ranked->len);
}

// This holds the indirectly lost blocks that are blamed on one line and its caller.
struct hanging_line {
	const struct place_label *label;
	const struct place_label *caller; // Or NULL.
	struct amount amount;
	bool in_cycle;
};

static uint64_t hanging_weight(const void *item)
{
	return MAX(magnitude(((const struct hanging_line *)item)->amount.bytes), 1);
}

static void add_hanger(const struct section *section, const struct profile_hanger *hanger,
		       GArray *lines, struct map *indexes)
{
	const struct profile_site *site = &section->process->sites[hanger->site];
	struct blame_walk walk = blame_begin(section->finder->blame, site->frames, site->depth);
	struct hanging_line first = { .label = walk.label };
	if (walk.label)
		blame_step(section->finder->blame, &walk, false);
	first.caller = walk.label;
	uint64_t key = (uint64_t)(first.label ? first.label->id : 0) << 32 |
		       (first.caller ? first.caller->id : 0);
	struct hanging_line *line = map_element(indexes, key, lines, &first);
	amount_add(&line->amount, (struct amount){ hanger->blocks, hanger->bytes }, 1);
	line->in_cycle |= hanger->in_cycle;
}

static void name_hangers(const struct section *section, struct finding *row)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct hanging_line));
	AUTO_MAP(indexes);
	for (guint i = 0; i < row->sites->len; i++) {
		uint32_t leader = g_array_index(row->sites, uint32_t, i);
		const struct site_structure *structure = &section->process->sites[leader].structure;
		for (size_t k = 0; k < structure->hanger_count; k++) {
			if (structure->hangers[k].site != leader)
				add_hanger(section, &structure->hangers[k], lines, &indexes);
		}
	}
	size_t total;
	g_autoptr(GPtrArray) ranked =
		rank_items(lines->data, lines->len, sizeof(struct hanging_line), hanging_weight,
			   section->finder->settings.top ?: HANGERS_NAMED, &total);
	for (guint i = 0; i < ranked->len; i++) {
		const struct hanging_line *line = ranked->pdata[i];
		struct finding *detail = finding_add_detail(row);
		finding_add_title(
			detail, "%s %s in %s", line->in_cycle ? "in a cycle with" : "holding",
			units_size(line->amount.bytes).text,
			show_counted(section->finder->profile, line->amount.blocks, "block").text);
		if (line->label)
			finding_add_remark(detail, " from %s", line->label->text);
		if (line->caller)
			finding_add_remark(detail, " ← %s", line->caller->text);
		if (i + 1 == ranked->len && total > ranked->len)
			finding_add_remark(detail, ", and the blocks of %s",
					   show_counted(section->finder->profile,
							(int64_t)(total - ranked->len), "more line")
						   .text);
	}
}

static void name_structure(const struct section *section, struct finding *row)
{
	int64_t cycles = 0;
	bool inherited = false;
	for (guint i = 0; i < row->sites->len; i++) {
		const struct profile_site *site =
			&section->process->sites[g_array_index(row->sites, uint32_t, i)];
		value_add(&cycles, site->structure.cycles, 1);
		inherited |= site->structure.inherited;
	}
	if (inherited)
		finding_add_remark(row, ", allocated before the fork");
	if (cycles)
		finding_add_title(
			row, " (%s)",
			cycles == 1 ? "a cycle"
				    : show_counted(section->finder->profile, cycles, "cycle").text);
	if (section->process->structure.is_known)
		name_hangers(section, row);
}

static void describe_leak(const struct section *section, struct finding *row,
			  const struct profile_site *sum)
{
	static const struct measure possible = { "possible_bytes", "Possibly lost", UNIT_BYTES,
						 NULL };
	const struct profile *profile = section->finder->profile;
	row->tone = leaks_tone(&sum->leaks);
	row->title = leaks_describe(profile, &sum->leaks);
	finding_add_metric(section, row, METRIC_LOST, sum);
	finding_add_metric(section, row, METRIC_LOST_BLOCKS, sum);
	finding_add_figure(section, row, &possible, sum->leaks.kinds[LEAK_POSSIBLE].bytes);
	if (row->is_caller)
		return;
	finding_add_remark(row, ", from %s",
			   catalog_allocator(profile->catalog, sum->allocator)->name);
	name_threads(section->process, row);
	name_structure(section, row);
}

static uint64_t leak_weight(const struct profile_site *site)
{
	return leaks_weight(&site->leaks);
}

// Returns a copy of the sites in which indirectly lost blocks count for the site that they hang
// from, since that is the one to mend.
static struct profile_site *nest_indirect_leaks(const struct profile_process *process)
{
	struct profile_site *sites =
		g_memdup2(process->sites, process->site_count * sizeof(*sites));
	for (size_t i = 0; i < process->site_count; i++) {
		const struct site_structure *structure = &sites[i].structure;
		for (size_t k = 0; site_number(process, i) != NO_ID && k < structure->hanger_count;
		     k++) {
			const struct profile_hanger *hanger = &structure->hangers[k];
			struct amount amount = { hanger->blocks, hanger->bytes };
			amount_add(&sites[hanger->site].leaks.kinds[LEAK_INDIRECT], amount, -1);
			amount_add(&sites[i].leaks.kinds[LEAK_INDIRECT], amount, 1);
		}
	}
	return sites;
}

static void find_leaks(struct section *section)
{
	if (!section->finder->settings.top && leaks_tone(&section->process->leaks) == TONE_UNSURE)
		section->limit = POSSIBLE_LEAK_ROWS;
	const struct profile_process *process = section->process;
	struct profile_process nested = *process;
	if (process->structure.is_known && process->leaks.kinds[LEAK_INDIRECT].blocks)
		nested.sites = nest_indirect_leaks(process);
	section->process = &nested;
	section_sum_sites(section, RANKING(.weigh = leak_weight, .describe = describe_leak,
					   .with_runtime = true));
	section->process = process;
	if (nested.sites != process->sites)
		g_free(nested.sites);
}

const struct section_kind leak_section = {
	.id = "leaks",
	.title = "Leaks",
	.label = "Leaked",
	.help = "Lost: no pointer to the block is left. Indirectly lost: only lost blocks point to "
		"it. Possibly lost: pointers lead only into its middle.",
	.layout = LAYOUT_LIST,
	.rows = 5,
	.problem = true,
	.spans_processes = true,
	.needs = METRIC_LOST,
	.find = find_leaks,
};
