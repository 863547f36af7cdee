// The signal that ended a process: its thread, address and stack, and the block at that address.
#include <inttypes.h>
#include <signal.h>

#include "tracer/command/findings/sums.h"

static void append_signal(GString *text, const struct crash *crash)
{
	g_string_append(text, signal_name(crash->info.signal).text);
	if (crash->info.has_address)
		g_string_append_printf(text, " at 0x%" PRIx64, crash->info.address);
}

static void append_block(GString *text, const struct crash *crash)
{
	uint64_t offset = magnitude(crash->offset);
	if (crash->offset < 0)
		g_string_append_printf(text, "%s before", units_size((int64_t)offset).text);
	else if (offset < crash->block_size)
		g_string_append_printf(text, "%s inside", units_size((int64_t)offset).text);
	else
		g_string_append_printf(text, "%s past the end of",
				       units_size((int64_t)(offset - crash->block_size)).text);
	g_string_append_printf(text, " a %sblock of %s", crash->release ? "freed " : "",
			       units_size((int64_t)crash->block_size).text);
}

// Returns what the address suggests when it is near no block, or NULL.
static const char *likely_cause(const struct crash_info *info)
{
	if (info->is_stack_overflow)
		return "a stack overflow";
	if (info->signal == SIGSEGV && info->has_address && info->address < HEAP_PAGE_SIZE)
		return "a null pointer";
	return NULL;
}

static void append_cause(GString *text, const struct crash *crash)
{
	if (likely_cause(&crash->info))
		g_string_append_printf(text, ", %s", likely_cause(&crash->info));
	else if (crash->allocation)
		append_block(g_string_append(text, ", "), crash);
}

static void find_crash(struct section *section)
{
	const struct crash *crash = section->process->crash;
	if (!crash)
		return;
	g_autoptr(GString) text = g_string_new(NULL);
	struct finding *row = section_add_row(section);
	row->tone = TONE_BAD;
	append_signal(text, crash);
	finding_add_title(row, "%s", text->str);
	append_cause(g_string_truncate(text, 0), crash);
	finding_add_remark(row, "%s, in thread %s (%d)", text->str, crash->thread->name,
			   crash->thread->tid);
	finding_set_stack(section, row, &crash->info.stack);
	if (crash->release)
		finding_add_call(section, row, "freed by", crash->release);
	if (crash->allocation)
		finding_add_call(section, row, "allocated by", crash->allocation);
}

static char *crash_alarm(const struct profile_process *process)
{
	const struct crash *crash = process->crash;
	if (!crash)
		return NULL;
	GString *text = g_string_new("Crashed");
	const struct site_info *stack = &crash->info.stack;
	if (stack->depth) {
		struct blame *blame = blame_new(process->profile);
		g_string_append_printf(text, " in %s",
				       blame_begin(blame, stack->frames, stack->depth).label->name);
		blame_free(blame);
	}
	append_signal(g_string_append(text, ": "), crash);
	append_cause(text, crash);
	return g_string_free(text, false);
}

const struct section_kind crash_section = {
	.id = "crash",
	.title = "Crash",
	.label = "Crash",
	.layout = LAYOUT_LIST,
	.rows = 1,
	.problem = true,
	.find = find_crash,
	.alarm = crash_alarm,
	.leads = true,
};
