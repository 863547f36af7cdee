// The lines that leak, each with its threads and its callers.
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/sums.h"
#include "tracer/command/findings/verdict.h"

enum { THREADS_NAMED = 3, POSSIBLE_LEAK_ROWS = 3 };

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
	struct map indexes = { 0 };
	for (guint i = 0; i < row->sites->len; i++) {
		const struct profile_site *site =
			&process->sites[g_array_index(row->sites, uint32_t, i)];
		for (size_t j = 0; j < site->thread_count; j++) {
			const struct profile_thread *thread = &site->threads[j];
			uint64_t *index = map_insert(&indexes, (uint32_t)thread->tid);
			if (*index)
				amount_add(
					&g_array_index(threads, struct profile_thread, *index - 1)
						 .leaked,
					thread->leaked, 1);
			else
				*index = g_array_append_vals(threads, thread, 1)->len;
		}
	}
	map_clear(&indexes);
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
}

static uint64_t leak_weight(const struct profile_site *site)
{
	return leaks_weight(&site->leaks);
}

static void find_leaks(struct section *section)
{
	if (!section->finder->settings.top && leaks_tone(&section->process->leaks) == TONE_UNSURE)
		section->limit = POSSIBLE_LEAK_ROWS;
	section_sum_sites(section, &(struct site_ranking){ leak_weight, describe_leak,
							   .with_runtime = true });
}

const struct section_kind leak_section = {
	.id = "leaks",
	.title = "Leaks",
	.label = "Leaked",
	.help = "Lost: no pointer to the block is left, or only other lost blocks point to it. "
		"Possibly lost: pointers lead only into its middle.",
	.layout = LAYOUT_LIST,
	.rows = 5,
	.problem = true,
	.spans_processes = true,
	.needs = METRIC_LOST,
	.find = find_leaks,
};
