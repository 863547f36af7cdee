// Wrong calls, each with its thread and with the stacks of the calls involved.
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/sums.h"

static void add_misuse(struct section *section, const struct misuse *misuse)
{
	static const char *const titles[] = {
		[MISUSE_DOUBLE_FREE] = "Double free",
		[MISUSE_INTERIOR_FREE] = "Invalid free",
		[MISUSE_MISMATCHED_FREE] = "Mismatched free",
	};
	struct finding *row = section_add_row(section);
	row->tone = TONE_BAD;
	finding_add_title(row, "%s", titles[misuse->kind]);
	if (misuse->kind == MISUSE_INTERIOR_FREE)
		finding_add_remark(
			row, " of a pointer %s inside a block",
			units_size((int64_t)(misuse->pointer - misuse->block_address)).text);
	else
		finding_add_remark(row, " of a block");
	if (misuse->block_size)
		finding_add_remark(row, " of %s", units_size((int64_t)misuse->block_size).text);
	if (misuse->count > 1)
		finding_add_remark(row, ", %s times", units_count(misuse->count).text);
	finding_add_remark(row, ", in thread %s (%d)", misuse->thread->name, misuse->thread->tid);
	if (misuse->fatal)
		finding_add_remark(row, "; the process died in this call");
	finding_add_call(section, row, misuse->first_free ? "freed again by" : "freed by",
			 misuse->call);
	if (misuse->first_free)
		finding_add_call(section, row, "first freed by", misuse->first_free);
	finding_add_call(section, row, "allocated by", misuse->allocation);
}

static uint64_t misuse_weight(const void *item)
{
	const struct misuse *misuse = item;
	return misuse->fatal ? UINT64_MAX : magnitude(misuse->count);
}

// Returns one struct misuse for all that would read alike, as the turns of an unrolled loop do.
static GArray *merge_misuses(const struct section *section)
{
	struct blame *blame = section->finder->blame;
	GArray *merged = g_array_new(false, false, sizeof(struct misuse));
	AUTO_MAP(indexes);
	for (size_t i = 0; i < section->process->misuse_count; i++) {
		const struct misuse *misuse = &section->process->misuses[i];
		uint64_t hash = blame_hash(blame, misuse->call,
					   (uint64_t)misuse->kind << 1 | misuse->fatal);
		hash = blame_hash(blame, misuse->allocation, hash);
		if (misuse->first_free)
			hash = blame_hash(blame, misuse->first_free, hash);
		struct misuse first = *misuse;
		first.count = 0;
		struct misuse *sum = map_element(&indexes, hash, merged, &first);
		value_add(&sum->count, misuse->count, 1);
	}
	return merged;
}

static void find_misuses(struct section *section)
{
	g_autoptr(GArray) merged = merge_misuses(section);
	size_t total;
	g_autoptr(GPtrArray) ranked = rank_items(merged->data, merged->len, sizeof(struct misuse),
						 misuse_weight, section->limit, &total);
	for (guint i = 0; i < ranked->len; i++)
		add_misuse(section, ranked->pdata[i]);
	section->omitted = total - ranked->len;
}

static char *misuse_alarm(const struct profile_process *process)
{
	return process->misuse_count ? g_strdup("the heap was misused") : NULL;
}

const struct section_kind misuse_section = {
	.id = "misuse",
	.title = "Misuse",
	.label = "Misuse",
	.layout = LAYOUT_LIST,
	.rows = 5,
	.problem = true,
	.find = find_misuses,
	.alarm = misuse_alarm,
};
