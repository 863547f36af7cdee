// Words the verdict from the leak checks and the alarms of the sections.
#include "tracer/command/findings/report_verdict.h"

#include "tracer/base/text.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/findings/new_leaks.h"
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
	struct amount risen; // In a difference, what new_leaks() finds.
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
		if (process->checked && process->profile->base)
			amount_add(&checks.risen, new_leaks(process), 1);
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
	// A leak that was mended must not hide a new one.
	struct amount net = leaks_lost(leaks);
	if (amount_weight(checks->risen) &&
	    (checks->risen.bytes > net.bytes || checks->risen.blocks > net.blocks)) {
		g_string_append_printf(text, "%s newly lost in %s; in all, %s",
				       show_size(profile, checks->risen.bytes).text,
				       show_counted(profile, checks->risen.blocks, "block").text,
				       show_size(profile, net.bytes).text);
		return TONE_BAD;
	}
	if (leaks_weight(leaks)) {
		if (!checks->lacking && !profile->base && !leaks_lost(leaks).blocks)
			g_string_append(text, "Nothing certainly lost; ");
		g_autofree char *kinds = leaks_describe(profile, leaks);
		bool may_be_unseen = checks->lacking && leaks_tone(leaks) == TONE_GOOD;
		return say(text, may_be_unseen ? TONE_UNSURE : leaks_tone(leaks), kinds);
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
	if ((leaked && leaks_tone(&process->leaks) != TONE_UNSURE) ||
	    (profile->base && amount_weight(new_leaks(process))))
		return process_is_installed(profile, process) ? URGENCY_SYSTEM_LEAK
							      : URGENCY_OWN_LEAK;
	return leaked || alarm == TONE_UNSURE ? URGENCY_DOUBT : URGENCY_NONE;
}
