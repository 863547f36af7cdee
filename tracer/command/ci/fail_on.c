// Judges each process by each chosen condition. A process passes only on evidence.
#include "tracer/command/ci/fail_on.h"

#include "tracer/base/text.h"
#include "tracer/base/units.h"
#include "tracer/command/findings/new_leaks.h"
#include "tracer/command/findings/section.h"

struct trial {
	const struct fail_on *fail_on;
	const struct profile_process *process;
	const struct profile *difference;
	const struct profile_process *change; // The process's part of `difference`.
	GString *finding; // It completes a sentence that begins with the process.
};

G_GNUC_PRINTF(3, 4)
static enum judgement find(const struct trial *trial, enum judgement judgement, const char *format,
			   ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_string_vprintf(trial->finding, format, arguments);
	va_end(arguments);
	return judgement;
}

// A process that ended by exec is excused, as a static shell in front of the program would be.
static enum judgement require_all_calls(const struct trial *trial)
{
	const struct profile_process *process = trial->process;
	if (process->end.kind == END_RUNNING)
		return find(trial, JUDGED_UNKNOWN, "runs on past the end of the trace");
	if (process->blind && process->end.kind != END_EXEC)
		return find(trial, JUDGED_UNKNOWN, "may have made calls that were not seen");
	return JUDGED_CLEAN;
}

static enum judgement judge_leak(const struct trial *trial)
{
	struct amount lost = leaks_lost(&trial->process->leaks);
	if (trial->process->checked && lost.blocks > 0)
		return find(trial, JUDGED_FAILED, "lost %s", units_size(lost.bytes).text);
	if (process_lacks_check(trial->process))
		return find(trial, JUDGED_UNKNOWN, "could not be checked for leaks");
	return JUDGED_CLEAN;
}

static enum judgement judge_new_leak(const struct trial *trial)
{
	enum judgement alone = judge_leak(trial);
	if (alone != JUDGED_FAILED)
		return alone;
	if (!trial->change->checked)
		return find(trial, JUDGED_UNKNOWN, "was not checked for leaks in the base");
	struct amount rise = new_leaks(trial->change);
	if (!rise.blocks && !rise.bytes)
		return require_all_calls(trial);
	if (trial->change->blind && !trial->process->blind)
		return find(trial, JUDGED_UNKNOWN,
			    "may have had leaks in the base that were not seen");
	return rise.bytes ? find(trial, JUDGED_FAILED, "lost %s that the base did not",
				 units_size(rise.bytes).text)
			  : find(trial, JUDGED_FAILED, "lost more blocks than in the base");
}

static enum judgement judge_misuse(const struct trial *trial)
{
	if (!trial->process->misuse_count && trial->process->misses_accesses)
		return find(trial, JUDGED_UNKNOWN, "had blocks whose accesses were not checked");
	if (!trial->process->misuse_count)
		return require_all_calls(trial);
	return find(trial, JUDGED_FAILED, "misused the heap: %s",
		    misuse_kind_name(trial->process->misuses[0].kind));
}

// RSS is measured only at the two ends, so in a launched program its growth may be start-up alone.
static enum judgement judge_growth(const struct trial *trial)
{
	const struct profile_process *process = trial->process;
	g_autofree char *outside =
		process->origin == ORIGIN_ATTACH ? mapping_section.alarm(process) : NULL;
	if (outside)
		return find(trial, JUDGED_FAILED, "grew since the attach. %s", outside);
	int64_t growth = process_growth(process);
	if (growth > 0 && process_can_show_growth(process))
		return find(trial, JUDGED_FAILED, "grew by %s/s", units_size(growth).text);
	if (growth > 0 && process->end.kind != END_EXEC)
		return find(trial, JUDGED_UNKNOWN,
			    "ended too soon to tell growth from starting up");
	return require_all_calls(trial);
}

static enum judgement judge_peak(const struct trial *trial)
{
	int64_t peak = trial->process->totals.peak_bytes;
	if ((uint64_t)peak <= trial->fail_on->peak_limit)
		return require_all_calls(trial);
	return find(trial, JUDGED_FAILED, "peaked at %s, which is %s too much",
		    units_size(peak).text,
		    units_size(peak - (int64_t)trial->fail_on->peak_limit).text);
}

static const struct {
	const char *name;
	enum judgement (*judge)(const struct trial *trial);
} conditions[FAILURE_COUNT] = {
	[FAIL_ON_LEAK] = { "leak", judge_leak },
	[FAIL_ON_NEW_LEAK] = { "new-leak", judge_new_leak },
	[FAIL_ON_MISUSE] = { "misuse", judge_misuse },
	[FAIL_ON_GROWTH] = { "growth", judge_growth },
	[FAIL_ON_PEAK] = { "peak", judge_peak },
};

const char *failure_name(enum failure failure)
{
	return conditions[failure].name;
}

// The reason names the first of the processes that fared worst.
static enum judgement judge_processes(enum failure failure, struct trial trial,
				      const struct profile *run, GString *reasons)
{
	enum judgement worst = run->process_count ? JUDGED_CLEAN : JUDGED_UNKNOWN;
	g_autoptr(GString) reason = g_string_new("no process was traced");
	size_t others = 0;
	for (size_t i = 0; i < run->process_count; i++) {
		trial.process = &run->processes[i];
		// A difference begins with the run's processes, in their order.
		trial.change = trial.difference ? &trial.difference->processes[i] : NULL;
		enum judgement judgement = conditions[failure].judge(&trial);
		others += judgement == worst;
		if (judgement <= worst)
			continue;
		worst = judgement;
		others = 0;
		g_autofree char *program =
			text_safe(text_basename(trial.process->command[0] ?: ""));
		g_string_printf(reason, "%s (pid %d) %s", program, trial.process->pid,
				trial.finding->str);
	}
	if (worst == JUDGED_CLEAN || (worst == JUDGED_FAILED && trial.fail_on->quiet))
		return worst;
	if (others)
		g_string_append_printf(reason, " (and %zu more %s)", others,
				       others == 1 ? "process" : "processes");
	g_string_append_printf(reasons, "ptrace-mtrace: %s '%s': %s\n",
			       worst == JUDGED_FAILED ? "failed on" : "cannot judge",
			       failure_name(failure), reason->str);
	return worst;
}

enum judgement fail_on_judge(const struct fail_on *fail_on, const struct profile *run,
			     const struct profile *difference, GString *reasons)
{
	g_autoptr(GString) finding = g_string_new(NULL);
	struct trial trial = { .fail_on = fail_on, .difference = difference, .finding = finding };
	enum judgement worst = JUDGED_CLEAN;
	for (enum failure failure = 0; failure < FAILURE_COUNT; failure++) {
		if (!fail_on->chosen[failure])
			continue;
		enum judgement judgement = judge_processes(failure, trial, run, reasons);
		worst = MAX(worst, judgement);
	}
	return worst;
}
