// Words the verdict, and orders processes by what is wrong with them.
#include "tracer/command/findings/report_verdict.h"

#include "tracer/base/order.h"
#include "tracer/base/text.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/findings/section.h"

// Empty blocks leak too.
static uint64_t amount_weight(struct amount amount)
{
	return MAX(magnitude(amount.bytes), amount.blocks != 0);
}

uint64_t leaks_weight(const struct leaks *leaks)
{
	uint64_t certain =
		amount_weight(leaks->kinds[LEAK_LOST]) + amount_weight(leaks->kinds[LEAK_INDIRECT]);
	return certain ? certain | UINT64_C(1) << 63 : amount_weight(leaks->kinds[LEAK_POSSIBLE]);
}

char *leaks_describe(const struct profile *profile, const struct leaks *leaks)
{
	static const char *const phrases[] = { [LEAK_LOST] = "lost",
					       [LEAK_INDIRECT] = "indirectly lost",
					       [LEAK_POSSIBLE] = "possibly lost" };
	GString *text = g_string_new(NULL);
	for (enum leak_kind kind = 0; kind < LEAK_REACHABLE; kind++) {
		struct amount amount = leaks->kinds[kind];
		if (amount_weight(amount))
			g_string_append_printf(text, "%s%s %s in %s", text->len ? ", " : "",
					       show_size(profile, amount.bytes).text, phrases[kind],
					       show_counted(profile, amount.blocks, "block").text);
	}
	return g_string_free(text, false);
}

enum tone leaks_tone(const struct leaks *leaks)
{
	struct amount lost = leaks_lost(leaks);
	if (!amount_weight(lost))
		return TONE_UNSURE;
	return (lost.bytes ?: lost.blocks) < 0 ? TONE_GOOD : TONE_BAD;
}

// This holds what the leak checks of some processes found together.
struct checks {
	struct leaks leaks;
	size_t checked;
	size_t lacking; // These may hold leaks that were not found.
	size_t blind;
	const char *doubt; // Of the first process that has one.
	size_t skipped;
	bool is_troubled; // Something other than a leak forbids the words "No leaks".
	int64_t suppressed_misuses;
};

static struct checks sum_checks(const struct profile_process *processes, size_t count)
{
	struct checks checks = { 0 };
	for (const struct profile_process *process = processes; process < processes + count;
	     process++) {
		if (process->checked)
			leaks_add(&checks.leaks, &process->leaks, 1);
		checks.checked += process->checked;
		checks.lacking += process_lacks_check(process);
		checks.blind += process->blind;
		if (!checks.doubt && process_lacks_check(process))
			checks.doubt = process->doubt;
		checks.skipped += process->skips_leak_check;
		checks.is_troubled |=
			process_can_show_growth(process) && process_growth(process) > 0;
		value_add(&checks.suppressed_misuses, process->suppressed_misuses, 1);
	}
	return checks;
}

static enum tone say(GString *text, enum tone tone, const char *words)
{
	g_string_append(text, words);
	return tone;
}

// `whole_run` says that no other process can have leaked.
static enum tone word_leaks(const struct profile *profile, const struct checks *checks,
			    bool whole_run, GString *text)
{
	const struct leaks *leaks = &checks->leaks;
	if (checks->doubt && !leaks_lost(leaks).blocks) {
		g_autofree char *kinds = leaks_describe(profile, leaks);
		g_string_append_printf(text, "Unknown: %s%s%s", checks->doubt, *kinds ? "; " : "",
				       kinds);
		return TONE_UNSURE;
	}
	if (leaks_weight(leaks)) {
		if (!checks->lacking && !profile->base && !leaks_lost(leaks).blocks)
			g_string_append(text, "Nothing certainly lost; ");
		g_autofree char *kinds = leaks_describe(profile, leaks);
		return say(text, leaks_tone(leaks), kinds);
	}
	if (!checks->checked && checks->blind)
		return say(text, TONE_UNSURE,
			   "Unknown: this program's allocations could not all be seen");
	if (!checks->checked && checks->skipped)
		return say(text, TONE_UNSURE, "Not checked for leaks (--no-leak-check)");
	if (!checks->checked && (checks->lacking || whole_run))
		return say(text, TONE_UNSURE,
			   "Unknown: the live blocks could not be checked for leaks");
	if (!checks->checked)
		return say(text, TONE_PLAIN, "Not checked for leaks, since exec replaced its heap");
	if (checks->lacking)
		return say(text, TONE_UNSURE,
			   profile->base ? "Unknown: no change among what could be checked"
					 : "Unknown: nothing lost among what could be checked");
	if (profile->base)
		return say(text, TONE_PLAIN, "No change in what was found lost");
	if (!whole_run)
		return say(text, TONE_PLAIN, "Nothing lost in this process");
	if (checks->is_troubled)
		return say(text, TONE_PLAIN, "Nothing is lost");
	return say(text, TONE_GOOD,
		   leaks->suppressed.blocks ? "No unsuppressed leaks" : "No leaks");
}

// Adds the first alarm that each kind raises in any of the processes. Returns the tone of the
// worst, or TONE_PLAIN if there is none.
static enum tone add_alarms(const struct profile_process *processes, size_t count, GString *lead,
			    GString *tail)
{
	enum tone worst = TONE_PLAIN;
	for (const struct section_kind *const *kind = section_kinds; *kind; kind++) {
		g_autofree char *alarm = NULL;
		for (size_t i = 0; (*kind)->alarm && !alarm && i < count; i++)
			alarm = (*kind)->alarm(&processes[i]);
		if (!alarm)
			continue;
		worst = MAX(worst, (*kind)->is_warning ? TONE_UNSURE : TONE_BAD);
		if ((*kind)->leads) {
			text_append_safe(lead, alarm);
			g_string_append(lead, ". ");
		} else {
			text_append_safe(g_string_append(tail, "; "), alarm);
		}
	}
	return worst;
}

static struct report_verdict judge(const struct profile *profile,
				   const struct profile_process *processes, size_t count)
{
	struct checks checks = sum_checks(processes, count);
	g_autoptr(GString) lead = g_string_new(NULL);
	g_autoptr(GString) tail = g_string_new(NULL);
	enum tone alarm = add_alarms(processes, count, lead, tail);
	checks.is_troubled |= lead->len > 0;
	GString *text = g_string_new(NULL);
	struct report_verdict verdict = {
		.tone = word_leaks(profile, &checks, count == profile->process_count, text),
	};
	struct amount suppressed = checks.leaks.suppressed;
	if (suppressed.blocks)
		g_string_append_printf(text, "; %s suppressed in %s",
				       show_size(profile, suppressed.bytes).text,
				       show_counted(profile, suppressed.blocks, "block").text);
	if (checks.suppressed_misuses)
		g_string_append_printf(
			text, "; %s suppressed",
			show_counted(profile, checks.suppressed_misuses, "wrong call").text);
	if (count > 1)
		g_string_append_printf(text, " across %s processes",
				       units_count((int64_t)count).text);
	if (count > 1 && checks.lacking > checks.skipped)
		g_string_append_printf(text, "; %zu could not be checked", checks.lacking);
	g_string_append(g_string_prepend(text, lead->str), tail->str);
	verdict.tone = MAX(verdict.tone, alarm);
	verdict.text = g_string_free(text, false);

	struct amount lost = leaks_lost(&checks.leaks);
	if (checks.checked && (lost.blocks || !checks.lacking))
		verdict.brief = show_size(profile, lost.bytes);
	else
		g_strlcpy(verdict.brief.text, checks.lacking ? "unknown" : "-",
			  sizeof(verdict.brief.text));
	return verdict;
}

struct report_verdict judge_process(const struct profile *profile,
				    const struct profile_process *process)
{
	return judge(profile, process, 1);
}

struct report_verdict judge_run(const struct profile *profile)
{
	return judge(profile, profile->processes, profile->process_count);
}

enum process_urgency process_urgency(const struct profile *profile,
				     const struct profile_process *process)
{
	g_autoptr(GString) alarms = g_string_new(NULL);
	enum tone alarm = add_alarms(process, 1, alarms, alarms);
	if (alarm == TONE_BAD)
		return URGENCY_FAULT;
	bool leaked = process->checked && leaks_weight(&process->leaks);
	if (leaked && leaks_tone(&process->leaks) != TONE_UNSURE)
		return process_is_installed(profile, process) ? URGENCY_SYSTEM_LEAK
							      : URGENCY_OWN_LEAK;
	return leaked || alarm == TONE_UNSURE ? URGENCY_DOUBT : URGENCY_NONE;
}

// One that called exec is most likely a shell or a wrapper, so it must allocate far more to count.
static uint64_t usage_weight(const struct profile_process *process)
{
	uint64_t bytes = magnitude(process->totals.bytes_allocated);
	return process->end.kind == END_EXEC ? bytes / (1 << 16) + 1 : bytes + 2;
}

struct ranked_process {
	const struct profile_process *process;
	enum process_urgency urgency;
	uint64_t weight;
};

static int most_urgent_first(const void *left, const void *right)
{
	const struct ranked_process *a = left, *b = right;
	if (a->urgency != b->urgency)
		return ORDER(b->urgency, a->urgency);
	return a->weight != b->weight ? ORDER(b->weight, a->weight) : ORDER(a->process, b->process);
}

GPtrArray *rank_processes(const struct profile *profile)
{
	g_autoptr(GArray) ranked = g_array_new(false, false, sizeof(struct ranked_process));
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		struct ranked_process entry = { process, process_urgency(profile, process),
						usage_weight(process) };
		if (entry.urgency != URGENCY_NONE)
			entry.weight = leaks_weight(&process->leaks);
		g_array_append_val(ranked, entry);
	}
	g_array_sort(ranked, most_urgent_first);
	GPtrArray *processes = g_ptr_array_sized_new(ranked->len);
	for (guint i = 0; i < ranked->len; i++)
		g_ptr_array_add(processes,
				(void *)g_array_index(ranked, struct ranked_process, i).process);
	return processes;
}

const struct profile_process *launched_process(const struct profile *profile)
{
	const struct profile_process *last = &profile->processes[0];
	for (size_t i = 1; i < profile->process_count && last->end.kind == END_EXEC; i++) {
		if (profile->processes[i].pid == last->pid)
			last = &profile->processes[i];
	}
	return last;
}

// When a program of the system, such as ctest or make, runs the user's own, those are the subject.
const struct profile_process *main_process(const struct profile *profile)
{
	bool prefers_own = process_is_installed(profile, launched_process(profile));
	const struct profile_process *best = &profile->processes[0];
	bool best_is_preferred = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		bool preferred = prefers_own && process->end.kind != END_EXEC &&
				 process->site_count && !process_is_installed(profile, process);
		if (preferred == best_is_preferred ? usage_weight(process) > usage_weight(best)
						   : preferred) {
			best = process;
			best_is_preferred = preferred;
		}
	}
	return best;
}
