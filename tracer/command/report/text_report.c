// The order of the text report, its summaries, and which of many processes get room in it.
#include "tracer/command/report/text_report.h"

#include <math.h>
#include <string.h>

#include "tracer/base/for_each.h"
#include "tracer/command/findings/charts.h"
#include "tracer/command/findings/command_label.h"
#include "tracer/command/findings/process_order.h"
#include "tracer/command/findings/report_verdict.h"
#include "tracer/command/findings/worth.h"
#include "tracer/command/report/text_section.h"

enum {
	REPORT_LINES = 60, // Without --top, rows are left out until the report has no more.
	COMMAND_WIDTH = 48,
	PROCESS_ROWS = 10,
	FEW_PROCESS_ROWS = 5,
	PROCESSES_WITH_PROBLEMS = 3,
	FITTING_STEPS = 14,
};

struct shown_process {
	const struct profile_process *process;
	GPtrArray *sections;
	bool is_main; // It shows its use of memory too, and not only its problems.
};

// This holds all that the report may show. It is found once, and printed as often as fitting it
// takes.
struct report_contents {
	GPtrArray *listed; // The processes that the table may list, the most urgent first.
	size_t unlisted;
	GPtrArray *run_sections;
	GArray *shown; // Of struct shown_process.
	struct section *coverage;
};

static void print_command(struct printer *printer, const struct profile_process *process,
			  const GPtrArray *peers, long width)
{
	g_autofree char *command = command_label(process, peers, width);
	print(printer, STYLE_BOLD, "%s", command);
}

static struct quantity describe_end(const struct process_end *end)
{
	static const char *const phrases[] = { [END_RUNNING] = "still running",
					       [END_EXEC] = "called exec",
					       [END_DETACHED] = "detached" };
	struct quantity result;
	if (end->kind == END_SIGNAL)
		g_snprintf(result.text, sizeof(result.text), "killed by %s",
			   signal_name(end->code).text);
	else if (end->kind == END_EXIT)
		g_snprintf(result.text, sizeof(result.text), "exited with %d", end->code);
	else
		g_strlcpy(result.text, phrases[end->kind], sizeof(result.text));
	return result;
}

static void print_heading(struct printer *printer, const struct profile_process *process,
			  const struct process_end *end, const GPtrArray *peers)
{
	print_command(printer, process, peers, COMMAND_WIDTH + MAX(printer->width - TEXT_WIDTH, 0));
	print(printer, STYLE_PLAIN, " (pid %d) %s after %s\n", process->pid, describe_end(end).text,
	      units_duration(end->time - process->start_time).text);
}

// Releases the verdict.
static void print_verdict(struct printer *printer, struct report_verdict verdict)
{
	print_label(printer, "verdict");
	print(printer, tone_style(verdict.tone), "%s", verdict.text);
	end_line(printer);
	g_free(verdict.text);
}

static void print_totals(struct printer *printer, const struct profile_process *process)
{
	const struct totals *totals = &process->totals;
	print_label(printer, "heap");
	print(printer, STYLE_PLAIN, "%s of %s in all, %s, peak ",
	      show_counted(printer->profile, totals->allocations, "allocation").text,
	      show_size(printer->profile, totals->bytes_allocated).text,
	      show_counted(printer->profile, totals->frees, "free").text);
	print(printer, STYLE_BOLD, "%s", show_size(printer->profile, totals->peak_bytes).text);
	end_line(printer);
	if (!totals->allocations && !totals->live_bytes)
		return;

	print_label(printer, process->end.kind == END_RUNNING ? "now" : "at end");
	print(printer, STYLE_PLAIN, "%s live in %s",
	      show_size(printer->profile, totals->live_bytes).text,
	      show_counted(printer->profile, totals->live_blocks, "block").text);
	if (process->checked && totals->live_blocks)
		print(printer, STYLE_PLAIN, ", %s of it reachable",
		      show_size(printer->profile, process->leaks.kinds[LEAK_REACHABLE].bytes).text);
	if (process->resident_bytes)
		print(printer, STYLE_PLAIN, "; %s of heap pages resident",
		      show_size(printer->profile, process->resident_bytes).text);
	end_line(printer);
	if (!printer->profile->base && totals->peak_bytes) {
		print_label(printer, "over time");
		g_autofree char *chart = chart_of_heap(process);
		print(printer, STYLE_NAME, "%s", chart);
		print(printer, STYLE_DIM, "  peak at %s",
		      units_duration(process->peak_time - process->start_time).text);
		end_line(printer);
	}
}

static void print_access_totals(struct printer *printer, const struct profile_process *process)
{
	if (!process->totals.loads && !process->totals.stores)
		return;
	print_label(printer, "accesses");
	print(printer, STYLE_PLAIN, "%s (%s), %s (%s)\n",
	      show_counted(printer->profile, process->totals.loads, "load").text,
	      show_size(printer->profile, process->totals.bytes_loaded).text,
	      show_counted(printer->profile, process->totals.stores, "store").text,
	      show_size(printer->profile, process->totals.bytes_stored).text);
	if (printer->profile->base || process->page_count < 2)
		return;
	print_label(printer, "page heat");
	g_autofree char *chart = chart_of_page_heat(process);
	print(printer, STYLE_NAME, "%s", chart);
	print(printer, STYLE_DIM, "  %s, by address",
	      show_counted(printer->profile, (int64_t)process->page_count, "page").text);
	end_line(printer);
}

static void print_sections(struct printer *printer, const GPtrArray *sections, bool summary)
{
	FOR_EACH (const struct section *, section, sections) {
		if ((section->kind->layout == LAYOUT_SUMMARY) == summary)
			print_section(printer, section);
	}
}

static void print_process(struct printer *printer, const struct shown_process *shown,
			  const GPtrArray *peers)
{
	const struct profile_process *process = shown->process;
	print_heading(printer, process, &process->end, peers);
	print_verdict(printer, judge_process(printer->profile, process));
	print_sections(printer, shown->sections, true);
	if (shown->is_main) {
		print_totals(printer, process);
		print_access_totals(printer, process);
	}
	print_sections(printer, shown->sections, false);
}

static void print_process_row(struct printer *printer, const struct profile_process *process,
			      const GPtrArray *peers, int end_width)
{
	struct report_verdict verdict = judge_process(printer->profile, process);
	g_free(verdict.text);
	print(printer, STYLE_PLAIN, "%9d", process->pid);
	print(printer, tone_style(verdict.tone), " %10s", verdict.brief.text);
	print(printer, STYLE_PLAIN, " %10s %12s  %-*s  ",
	      show_size(printer->profile, process->totals.peak_bytes).text,
	      show_count(printer->profile, process->totals.allocations).text, end_width,
	      describe_end(&process->end).text);
	print_command(printer, process, peers,
		      MAX(printer->width - printer_column(printer), COMMAND_WIDTH / 2));
	end_line(printer);
}

static void print_process_table(struct printer *printer, const struct report_contents *contents)
{
	const GPtrArray *listed = contents->listed;
	guint rows = printer->least_worth > 0 ? MIN(listed->len, FEW_PROCESS_ROWS) : listed->len;
	if (!rows)
		return;
	int end_width = 0;
	for (guint i = 0; i < rows; i++) {
		const struct profile_process *process = listed->pdata[i];
		end_width = MAX(end_width, (int)strlen(describe_end(&process->end).text));
	}
	print_title(printer, printer->profile->base ? "Processes that changed" : "Processes");
	print(printer, STYLE_DIM, "%9s %10s %10s %12s  %-*s  %s", "pid", "lost", "peak",
	      "allocations", end_width, "end", "command");
	end_line(printer);
	for (guint i = 0; i < rows; i++)
		print_process_row(printer, listed->pdata[i], listed, end_width);
	print_omitted(printer, listed->len - rows + contents->unlisted);
}

// When room is short, the use of memory goes first, and then all faults but the first process's.
static double process_worth(const struct profile *profile, const struct shown_process *shown,
			    guint rank)
{
	if (process_urgency(profile, shown->process) == URGENCY_FAULT)
		return rank ? WORTH_FAULT + 1.0 / (rank + 1) : WORTH_ESSENTIAL;
	return shown->is_main ? WORTH_FAULT : WORTH_ASIDE;
}

static void print_run(struct printer *printer, const struct report_contents *contents)
{
	const struct profile *profile = printer->profile;
	print_heading(printer, &profile->processes[0], &launched_process(profile)->end, NULL);
	print_verdict(printer, judge_run(profile));
	print_process_table(printer, contents);
	print_sections(printer, contents->run_sections, false);
	for (guint i = 0; i < contents->shown->len; i++) {
		const struct shown_process *shown =
			&g_array_index(contents->shown, struct shown_process, i);
		if (process_worth(profile, shown, i) < printer->least_worth) {
			printer->shortened = true;
			continue;
		}
		print(printer, STYLE_PLAIN, "\n── ");
		print_process(printer, shown, contents->listed);
	}
}

// Replaces the printer's text, and returns its number of lines.
static size_t print_report(struct printer *printer, const struct report_contents *contents,
			   double least_worth)
{
	const struct profile *profile = printer->profile;
	g_string_truncate(printer->out, 0);
	printer->least_worth = least_worth;
	printer->shortened = false;
	print(printer, STYLE_DIM, "ptrace-mtrace: ");
	if (profile->base) {
		print(printer, STYLE_PLAIN, "changes since ");
		print_untrusted(printer, STYLE_BOLD, profile->base, printer->width);
		end_line(printer);
	}
	if (profile->process_count == 0)
		print(printer, STYLE_PLAIN, "no process was traced\n");
	else if (profile->process_count == 1)
		print_process(printer, &g_array_index(contents->shown, struct shown_process, 0),
			      NULL);
	else
		print_run(printer, contents);
	print_section(printer, contents->coverage);
	if (printer->shortened) {
		print(printer, STYLE_DIM,
		      "  Smaller rows were left out: --top N shows N in every section.");
		end_line(printer);
	}
	size_t lines = 0;
	for (const char *at = printer->out->str; (at = strchr(at, '\n')); at++)
		lines++;
	return lines;
}

// Bisects for the least worth at which the report fits.
static void print_to_fit(struct printer *printer, const struct report_contents *contents)
{
	if (print_report(printer, contents, 0) <= REPORT_LINES || printer->finder->settings.top ||
	    printer->profile->lists_pages)
		return;
	double too_low = WORTH_LEAST;
	double enough = WORTH_ESSENTIAL;
	for (int step = 0; step < FITTING_STEPS; step++) {
		double middle = sqrt(too_low * enough);
		if (print_report(printer, contents, middle) <= REPORT_LINES)
			enough = middle;
		else
			too_low = middle;
	}
	print_report(printer, contents, enough);
}

static bool has_changed(const struct profile *profile, const struct profile_process *process)
{
	return process->totals.peak_bytes || process->totals.allocations ||
	       process_urgency(profile, process) != URGENCY_NONE;
}

static bool has_own_section(const GPtrArray *sections)
{
	for (guint i = 0; i < sections->len; i++) {
		if (((const struct section *)sections->pdata[i])->kind->layout != LAYOUT_SUMMARY)
			return true;
	}
	return false;
}

// The most urgent processes show their problems, and the main one shows everything.
static void choose_processes(struct finder *finder, struct report_contents *contents)
{
	const struct profile *profile = finder->profile;
	unsigned top = finder->settings.top;
	const struct profile_process *subject = main_process(profile);
	unsigned filter = profile->process_count > 1 ? NONE_THAT_SPAN : ALL_SECTIONS;
	g_autoptr(GPtrArray) ranked = rank_processes(profile);
	size_t with_problems = 0;
	FOR_EACH (const struct profile_process *, process, ranked) {
		if (!profile->base || has_changed(profile, process)) {
			if (contents->listed->len < (top ?: PROCESS_ROWS))
				g_ptr_array_add(contents->listed, (void *)process);
			else
				contents->unlisted++;
		}
		struct shown_process shown = { process, .is_main = process == subject };
		if (!shown.is_main && (with_problems >= (top ?: PROCESSES_WITH_PROBLEMS) ||
				       process_urgency(profile, process) == URGENCY_NONE))
			continue;
		shown.sections = find_sections(finder, process,
					       filter | (shown.is_main ? 0 : ONLY_PROBLEMS));
		if (shown.is_main || has_own_section(shown.sections)) {
			g_array_append_val(contents->shown, shown);
			with_problems += !shown.is_main;
		} else {
			g_ptr_array_unref(shown.sections);
		}
	}
}

static void clear_shown(void *shown)
{
	g_ptr_array_unref(((struct shown_process *)shown)->sections);
}

void report_text(const struct profile *profile, struct text_settings settings, FILE *out)
{
	struct finder *finder =
		finder_new(profile, (struct finder_settings){ .top = settings.top });
	g_autoptr(GPtrArray) listed = g_ptr_array_new();
	g_autoptr(GPtrArray) run_sections = find_run_sections(finder);
	g_autoptr(GArray) shown = g_array_new(false, false, sizeof(struct shown_process));
	g_array_set_clear_func(shown, clear_shown);
	struct report_contents contents = { .listed = listed,
					    .run_sections = run_sections,
					    .shown = shown };
	if (profile->process_count)
		choose_processes(finder, &contents);
	contents.coverage = find_coverage(finder, profile->processes, profile->process_count);

	g_autoptr(GString) text = g_string_new(NULL);
	struct printer printer = { .out = text,
				   .profile = profile,
				   .finder = finder,
				   .color = settings.color,
				   .width = settings.width };
	print_to_fit(&printer, &contents);
	fwrite(text->str, 1, text->len, out);
	section_free(contents.coverage);
	finder_free(finder);
}
