// Words the verdict, and orders processes by what is wrong with them.
#include "tracer/command/findings/verdict.h"

#include "tracer/base/text.h"
#include "tracer/command/findings/ranking.h"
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

// What the leak checks of some processes found together.
struct checks {
	struct leaks leaks;
	size_t checked;
	size_t lacking; // These may hold leaks that were not found.
	size_t blind;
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
	if (leaks_weight(leaks)) {
		if (!checks->lacking && !profile->base && !leaks_lost(leaks).blocks)
			g_string_append(text, "Nothing certainly lost; ");
		g_autofree char *kinds = leaks_describe(profile, leaks);
		return say(text, leaks_tone(leaks), kinds);
	}
	if (!checks->checked && checks->blind)
		return say(text, TONE_UNSURE,
			   "Unknown: this program's allocations could not all be seen");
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
	return say(text, TONE_GOOD,
		   leaks->suppressed.blocks ? "No unsuppressed leaks" : "No leaks");
}

// Adds the first alarm that each kind raises in any of the processes. Returns the tone of the
// worst, or TONE_PLAIN if there is none.
static enum tone add_alarms(const struct profile_process *processes, size_t count, GString *text)
{
	g_autoptr(GString) lead = g_string_new(NULL);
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
			text_append_safe(g_string_append(text, "; "), alarm);
		}
	}
	g_string_prepend(text, lead->str);
	return worst;
}

static struct report_verdict judge(const struct profile *profile,
				   const struct profile_process *processes, size_t count)
{
	struct checks checks = sum_checks(processes, count);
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
	if (count > 1 && checks.lacking)
		g_string_append_printf(text, "; %zu could not be checked", checks.lacking);
	enum tone alarm = add_alarms(processes, count, text);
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

uint64_t process_severity(const struct profile_process *process)
{
	g_autoptr(GString) alarms = g_string_new(NULL);
	enum tone alarm = add_alarms(process, 1, alarms);
	if (alarm == TONE_BAD)
		return UINT64_MAX;
	return MAX(process->checked ? leaks_weight(&process->leaks) : 0, alarm == TONE_UNSURE);
}

// One that called exec is most likely a shell or a wrapper, so it must allocate far more to count.
static uint64_t usage_weight(const void *item)
{
	const struct profile_process *process = item;
	uint64_t bytes = magnitude(process->totals.bytes_allocated);
	return process->end.kind == END_EXEC ? bytes / (1 << 16) + 1 : bytes + 2;
}

static uint64_t interest_weight(const void *process)
{
	uint64_t severity = process_severity(process);
	return severity ? severity | UINT64_C(1) << 62 : usage_weight(process);
}

GPtrArray *rank_processes(const struct profile *profile)
{
	return rank_items(profile->processes, profile->process_count, sizeof(*profile->processes),
			  interest_weight, profile->process_count, NULL);
}

const struct profile_process *main_process(const struct profile *profile)
{
	g_autoptr(GPtrArray) largest =
		rank_items(profile->processes, profile->process_count, sizeof(*profile->processes),
			   usage_weight, 1, NULL);
	return largest->pdata[0];
}
