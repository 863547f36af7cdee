// The order of the text report, its summaries, and which of many processes get room in it.
#include "tracer/command/report/text.h"

#include <string.h>

#include "tracer/base/text.h"
#include "tracer/command/findings/verdict.h"
#include "tracer/command/report/charts.h"
#include "tracer/command/report/text_section.h"

enum { REPORT_WIDTH = 100, COMMAND_WIDTH = 48, PROCESS_ROWS = 10, PROCESSES_WITH_PROBLEMS = 3 };

static void print_command(struct printer *printer, const struct profile_process *process,
			  long width)
{
	g_autofree char *command = g_strjoinv(" ", (char **)process->command);
	// A long path would push out the program's name. With a space it is rather a title that the
	// program gave itself.
	const char *program = process->command[0];
	size_t directory =
		program && strlen(g_strchomp(command)) > (size_t)width && !strchr(program, ' ')
			? (size_t)(text_basename(program) - program)
			: 0;
	print_untrusted(printer, STYLE_BOLD, command + directory, width);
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
			  const struct process_end *end)
{
	print_command(printer, process, COMMAND_WIDTH);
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
	if (process->checked && process->resident_bytes)
		print(printer, STYLE_PLAIN, "; %s of heap pages resident",
		      show_size(printer->profile, process->resident_bytes).text);
	end_line(printer);
	if (!printer->profile->base && totals->peak_bytes) {
		print_label(printer, "over time");
		print_sparkline(printer, process);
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
	print_heat_strip(printer, process);
	print(printer, STYLE_DIM, "  %s, by address",
	      show_counted(printer->profile, (int64_t)process->page_count, "page").text);
	end_line(printer);
}

static void print_sections(struct printer *printer, const GPtrArray *sections, bool summary)
{
	for (guint i = 0; i < sections->len; i++) {
		const struct section *section = sections->pdata[i];
		if ((section->kind->layout == LAYOUT_SUMMARY) == summary)
			print_section(printer, section);
	}
}

static void print_process(struct printer *printer, const struct profile_process *process,
			  bool only_problems)
{
	g_autoptr(GPtrArray) sections = find_sections(printer->finder, process, only_problems);
	print_heading(printer, process, &process->end);
	print_verdict(printer, judge_process(printer->profile, process));
	print_sections(printer, sections, true);
	print_totals(printer, process);
	print_access_totals(printer, process);
	print_sections(printer, sections, false);
}

static void print_process_row(struct printer *printer, const struct profile_process *process)
{
	struct report_verdict verdict = judge_process(printer->profile, process);
	g_free(verdict.text);
	print(printer, STYLE_PLAIN, "%10d", process->pid);
	print(printer, tone_style(verdict.tone), " %10s", verdict.brief.text);
	print(printer, STYLE_PLAIN, " %10s %12s  %-17s  ",
	      show_size(printer->profile, process->totals.peak_bytes).text,
	      show_count(printer->profile, process->totals.allocations).text,
	      describe_end(&process->end).text);
	print_command(printer, process, printer->width - printer_column(printer));
	end_line(printer);
}

static void print_overview(struct printer *printer, const GPtrArray *ranked)
{
	// The command ends as the last program that it executed does.
	const struct profile *profile = printer->profile;
	const struct profile_process *first = &profile->processes[0];
	const struct process_end *end = &first->end;
	for (size_t i = 1; i < profile->process_count && end->kind == END_EXEC; i++) {
		if (profile->processes[i].pid == first->pid)
			end = &profile->processes[i].end;
	}
	print_heading(printer, first, end);
	print_verdict(printer, judge_run(profile));
	print_title(printer, "Processes");
	print(printer, STYLE_DIM, "%10s %10s %10s %12s  %-17s  %s", "pid", "lost", "peak",
	      "allocations", "end", "command");
	end_line(printer);
	guint rows = MIN(ranked->len, printer->finder->settings.top ?: PROCESS_ROWS);
	for (guint i = 0; i < rows; i++)
		print_process_row(printer, ranked->pdata[i]);
	print_omitted(printer, ranked->len - rows);
}

// Those with the worst problems show them, and the one that allocated most shows everything.
static void print_processes(struct printer *printer)
{
	g_autoptr(GPtrArray) ranked = rank_processes(printer->profile);
	print_overview(printer, ranked);
	const struct profile_process *largest = main_process(printer->profile);
	for (guint i = 0; i < ranked->len; i++) {
		const struct profile_process *process = ranked->pdata[i];
		if (process != largest &&
		    (i >= (printer->finder->settings.top ?: PROCESSES_WITH_PROBLEMS) ||
		     !process_severity(process)))
			continue;
		print(printer, STYLE_PLAIN, "\n── ");
		print_process(printer, process, process != largest);
	}
}

void report_text(const struct profile *profile, unsigned top, bool color, FILE *out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct printer printer = { .out = text,
				   .profile = profile,
				   .finder = finder_new(profile,
							(struct finder_settings){ .top = top }),
				   .color = color,
				   .width = REPORT_WIDTH };
	print(&printer, STYLE_DIM, "ptrace-mtrace: ");
	if (profile->base) {
		print(&printer, STYLE_PLAIN, "changes since ");
		print_untrusted(&printer, STYLE_BOLD, profile->base, printer.width);
		end_line(&printer);
	}
	if (profile->process_count == 0)
		print(&printer, STYLE_PLAIN, "no process was traced\n");
	else if (profile->process_count == 1)
		print_process(&printer, &profile->processes[0], false);
	else
		print_processes(&printer);
	struct section *coverage =
		find_coverage(printer.finder, profile->processes, profile->process_count);
	print_section(&printer, coverage);
	section_free(coverage);
	finder_free(printer.finder);
	fwrite(text->str, 1, text->len, out);
}
