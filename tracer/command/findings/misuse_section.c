// Wrong calls and accesses, each with its thread and with the stacks of the calls involved.
#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/command/findings/ranking.h"
#include "tracer/command/findings/sums.h"

static void describe_place(struct finding *row, const struct misuse *misuse)
{
	uint64_t offset = misuse->pointer - misuse->block_address, size = misuse->block_size;
	uint64_t end = offset + misuse->access_size;
	if (misuse->pointer < misuse->block_address)
		finding_add_remark(row, " %s before", units_size((int64_t)-offset).text);
	else if (offset == size)
		finding_add_remark(row, " just past the end of");
	else if (offset > size)
		finding_add_remark(row, " %s past the end of",
				   units_size((int64_t)(offset - size)).text);
	else if (misuse->kind == MISUSE_OVERFLOW)
		finding_add_remark(row, " reaching %s past the end of",
				   units_size((int64_t)(end - size)).text);
	else if (offset)
		finding_add_remark(row, " %s into", units_size((int64_t)offset).text);
	else
		finding_add_remark(row, " at the start of");
}

// The thread is named if it is not the one that made the access.
static void add_block_call(struct section *section, struct finding *row, const char *role,
			   const struct site_info *site, const struct thread_info *other_thread)
{
	if (!site)
		return;
	finding_add_call(section, row, role, site);
	if (other_thread)
		finding_add_title(row->details->pdata[row->details->len - 1], " in thread %s (%d)",
				  other_thread->name, other_thread->tid);
}

static void add_access(struct section *section, const struct misuse *misuse)
{
	static const char *const titles[] = {
		[MISUSE_USE_AFTER_FREE] = "Use after free",
		[MISUSE_OVERFLOW] = "Overflow",
		[MISUSE_UNDERFLOW] = "Underflow",
	};
	const struct thread_info *thread = misuse->thread;
	struct finding *row = section_add_row(section);
	row->tone = TONE_BAD;
	finding_add_title(row, "%s", titles[misuse->kind]);
	finding_add_remark(row, ": %s of %s,", misuse->store ? "write" : "read",
			   units_size((int64_t)misuse->access_size).text);
	describe_place(row, misuse);
	finding_add_remark(row, " a block of %s", units_size((int64_t)misuse->block_size).text);
	if (misuse->count > 1)
		finding_add_remark(row, ", %s times", units_count(misuse->count).text);
	finding_add_remark(row, ", in thread %s (%d)", thread->name, thread->tid);
	struct finding *access = finding_add_detail(row);
	finding_add_title(access, "%s", misuse->store ? "written" : "read");
	if (misuse->routine)
		finding_add_title(access, " by %s%s",
				  misuse->is_system_call ? "the system call " : "",
				  misuse->routine);
	struct site_info stack = *misuse->call;
	stack.allocator = NO_ID;
	finding_set_stack(section, access, &stack);
	add_block_call(section, row, "freed by", misuse->first_free,
		       misuse->freeing_thread != thread ? misuse->freeing_thread : NULL);
	add_block_call(section, row, "allocated by", misuse->allocation,
		       misuse->allocating_thread != thread ? misuse->allocating_thread : NULL);
}

static void add_wrong_call(struct section *section, const struct misuse *misuse)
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
					   (uint64_t)misuse->kind << 2 | misuse->store << 1 |
						   misuse->fatal);
		if (misuse->allocation)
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
	FOR_EACH (const struct misuse *, misuse, ranked)
		(misuse_is_access(misuse) ? add_access : add_wrong_call)(section, misuse);
	section->omitted = total - ranked->len;
}

static char *misuse_alarm(const struct profile_process *process)
{
	for (size_t i = 0; i < process->misuse_count; i++) {
		enum misuse_kind kind = process->misuses[i].kind;
		if (misuse_is_access(&process->misuses[i]))
			return g_strdup(kind == MISUSE_USE_AFTER_FREE
						? "a block was used after its free"
						: "a block was accessed out of bounds");
	}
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
