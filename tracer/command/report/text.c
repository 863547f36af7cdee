// The order of the text report, its summaries, and which of many processes get room in it.
#include "tracer/command/report/text.h"

#include <string.h>

#include "tracer/base/text.h"
#include "tracer/command/report/ranking.h"
#include "tracer/command/report/sections.h"

enum { COMMAND_WIDTH = 48, PROCESS_ROWS = 10, PROCESSES_WITH_FINDINGS = 3 };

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
	const char *signal_name = end->kind == END_SIGNAL ? sigabbrev_np(end->code) : NULL;
	if (signal_name)
		g_snprintf(result.text, sizeof(result.text), "killed by SIG%s", signal_name);
	else if (end->kind == END_SIGNAL)
		g_snprintf(result.text, sizeof(result.text), "killed by signal %d", end->code);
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

static void print_label(struct printer *printer, const char *label)
{
	print(printer, STYLE_DIM, "  %-10s", label);
}

// `complete` says that every block was seen and checked.
static void print_answer(struct printer *printer, const struct leaks *leaks, bool complete)
{
	if (leaks_weight(leaks) && complete && !printer->difference && !leaks_lost(leaks).blocks)
		print(printer, STYLE_PLAIN, "Nothing certainly lost; ");
	if (leaks_weight(leaks))
		print_leak_kinds(printer, leaks);
	else if (printer->difference)
		print(printer, STYLE_PLAIN, "No change in what was found lost");
	else if (!complete)
		print(printer, STYLE_WARNING, "Unknown: nothing lost among what could be checked");
	else if (printer->one_of_many)
		print(printer, STYLE_PLAIN, "Nothing lost in this process");
	else
		print(printer, STYLE_GOOD,
		      leaks->suppressed.blocks ? "No unsuppressed leaks" : "No leaks");
	if (leaks->suppressed.blocks)
		print(printer, STYLE_PLAIN, "; %s suppressed in %s",
		      show_size(printer, leaks->suppressed.bytes).text,
		      show_counted(printer, leaks->suppressed.blocks, "block").text);
}

static void print_verdict(struct printer *printer, const struct profile_process *process)
{
	print_label(printer, "verdict");
	if (process->checked)
		print_answer(printer, &process->leaks, !process->blind);
	else if (process->blind)
		print(printer, STYLE_WARNING,
		      "Unknown: this program's allocations could not all be seen");
	else
		print(printer, STYLE_WARNING,
		      "Unknown: the live blocks could not be checked for leaks");
	if (process->misuse_count)
		print(printer, STYLE_BAD, "; the heap was misused");
	end_line(printer);
	if (process->origin != ORIGIN_EXEC) {
		print_label(printer, "covers");
		print(printer, STYLE_PLAIN, "the blocks allocated since the %s\n",
		      process->origin == ORIGIN_FORK ? "fork" : "attach");
	}
}

static void print_totals(struct printer *printer, const struct profile_process *process)
{
	const struct totals *totals = &process->totals;
	print_label(printer, "heap");
	print(printer, STYLE_PLAIN, "%s of %s in all, %s, peak ",
	      show_counted(printer, totals->allocations, "allocation").text,
	      show_size(printer, totals->bytes_allocated).text,
	      show_counted(printer, totals->frees, "free").text);
	print(printer, STYLE_BOLD, "%s", show_size(printer, totals->peak_bytes).text);
	end_line(printer);
	if (!totals->allocations && !totals->live_bytes)
		return;

	print_label(printer, process->end.kind == END_RUNNING ? "now" : "at end");
	print(printer, STYLE_PLAIN, "%s live in %s", show_size(printer, totals->live_bytes).text,
	      show_counted(printer, totals->live_blocks, "block").text);
	if (process->checked && totals->live_blocks)
		print(printer, STYLE_PLAIN, ", %s of it reachable",
		      show_size(printer, process->leaks.kinds[LEAK_REACHABLE].bytes).text);
	if (process->checked && process->resident_bytes)
		print(printer, STYLE_PLAIN, "; %s of heap pages resident",
		      show_size(printer, process->resident_bytes).text);
	end_line(printer);
	if (!printer->difference && totals->peak_bytes) {
		print_label(printer, "over time");
		print_sparkline(printer, process);
		print(printer, STYLE_DIM, "  peak at %s",
		      units_duration(process->peak_time - process->start_time).text);
		end_line(printer);
	}
}

// Most likely a pattern that matches no function.
static bool is_nothing_watched(const struct profile_process *process)
{
	for (size_t i = 0; i < process->site_count; i++) {
		if (process->sites[i].watched)
			return false;
	}
	return process_has_accesses(process) && process->site_count && !process->page_count;
}

static void print_access_totals(struct printer *printer, const struct profile_process *process)
{
	if (is_nothing_watched(process) && !printer->difference) {
		print_label(printer, "accesses");
		print(printer, STYLE_WARNING,
		      "None, to the blocks that --watch or --min-size chose");
		end_line(printer);
	}
	if (!process->totals.loads && !process->totals.stores)
		return;
	print_label(printer, "accesses");
	print(printer, STYLE_PLAIN, "%s (%s), %s (%s)\n",
	      show_counted(printer, process->totals.loads, "load").text,
	      show_size(printer, process->totals.bytes_loaded).text,
	      show_counted(printer, process->totals.stores, "store").text,
	      show_size(printer, process->totals.bytes_stored).text);
	if (printer->difference || process->page_count < 2)
		return;
	print_label(printer, "page heat");
	print_heat_strip(printer, process);
	print(printer, STYLE_DIM, "  %s, by address",
	      show_counted(printer, (int64_t)process->page_count, "page").text);
	end_line(printer);
}

static void print_findings(struct printer *printer, const struct profile_process *process)
{
	print_heading(printer, process, &process->end);
	print_verdict(printer, process);
	print_totals(printer, process);
	print_access_totals(printer, process);
	print_misuses(printer, process);
	print_leaks(printer, process);
}

static void print_usage(struct printer *printer, const struct profile_process *process)
{
	print_growth(printer, process);
	print_live(printer, process);
	print_pinning(printer, process);
	print_peak(printer, process);
	print_allocations(printer, process);
	if (!printer->difference)
		print_pages(printer, process);
	print_accessed_sites(printer, process);
	print_accessing_lines(printer, process);
	print_untouched(printer, process);
}

static uint64_t findings_weight(const void *item)
{
	const struct profile_process *process = item;
	if (process->misuse_count)
		return UINT64_MAX;
	return process->checked ? leaks_weight(&process->leaks) : 0;
}

// One that called exec is most likely a shell or a wrapper, so it must allocate far more to count.
static uint64_t usage_weight(const void *item)
{
	const struct profile_process *process = item;
	uint64_t bytes = magnitude(process->totals.bytes_allocated);
	return process->end.kind == END_EXEC ? bytes / (1 << 16) + 1 : bytes + 2;
}

static uint64_t overview_weight(const void *item)
{
	uint64_t findings = findings_weight(item);
	return findings ? findings | UINT64_C(1) << 62 : usage_weight(item);
}

static GPtrArray *rank_processes(const struct profile *profile, weigh_item *weigh, size_t limit,
				 size_t *ret_total)
{
	return rank_items(profile->processes, profile->process_count, sizeof(*profile->processes),
			  weigh, limit, ret_total);
}

static void print_process_row(struct printer *printer, const struct profile_process *process)
{
	struct amount lost = leaks_lost(&process->leaks);
	begin_row(printer);
	print(printer, STYLE_PLAIN, "%8d", process->pid);
	if (process->checked && (lost.blocks || !process->blind))
		print(printer, lost.blocks > 0 ? STYLE_BAD : STYLE_PLAIN, " %10s",
		      show_size(printer, lost.bytes).text);
	else
		print(printer, STYLE_DIM, " %10s", process_lacks_check(process) ? "unknown" : "-");
	print(printer, STYLE_PLAIN, " %10s %12s  %-17s  ",
	      show_size(printer, process->totals.peak_bytes).text,
	      show_count(printer, process->totals.allocations).text,
	      describe_end(&process->end).text);
	print_command(printer, process, REPORT_WIDTH - printer_column(printer));
	end_line(printer);
}

static void print_overall_verdict(struct printer *printer, const struct profile *profile)
{
	struct leaks leaks = { 0 };
	size_t unchecked = 0;
	bool misused = false;
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		if (process->checked)
			leaks_add(&leaks, &process->leaks, 1);
		unchecked += process_lacks_check(process);
		misused |= process->misuse_count != 0;
	}
	print_label(printer, "verdict");
	print_answer(printer, &leaks, !unchecked);
	print(printer, STYLE_PLAIN, " across %s processes",
	      units_count((int64_t)profile->process_count).text);
	if (unchecked)
		print(printer, STYLE_WARNING, "; %zu could not be checked", unchecked);
	if (misused)
		print(printer, STYLE_BAD, "; the heap was misused");
	end_line(printer);
}

static void print_overview(struct printer *printer, const struct profile *profile)
{
	// The command ends as the last program that it executed does.
	const struct profile_process *first = &profile->processes[0];
	const struct process_end *end = &first->end;
	for (size_t i = 1; i < profile->process_count && end->kind == END_EXEC; i++) {
		if (profile->processes[i].pid == first->pid)
			end = &profile->processes[i].end;
	}
	print_heading(printer, first, end);
	print_overall_verdict(printer, profile);
	begin_section(printer, "Processes");
	begin_row(printer);
	print(printer, STYLE_DIM, "%8s %10s %10s %12s  %-17s  %s", "pid", "lost", "peak",
	      "allocations", "end", "command");
	end_line(printer);
	g_autoptr(GPtrArray) ranked =
		rank_processes(profile, overview_weight, printer_rows(printer, PROCESS_ROWS), NULL);
	for (guint i = 0; i < ranked->len; i++)
		print_process_row(printer, ranked->pdata[i]);
	print_omitted(printer, profile->process_count - ranked->len);
}

// Those with the worst findings show them, and the one that allocated most shows everything.
static void print_processes(struct printer *printer, const struct profile *profile)
{
	g_autoptr(GPtrArray) largest = rank_processes(profile, usage_weight, 1, NULL);
	size_t total;
	g_autoptr(GPtrArray) shown = rank_processes(
		profile, findings_weight, printer_rows(printer, PROCESSES_WITH_FINDINGS), &total);
	size_t omitted = total - shown->len;
	if (!g_ptr_array_find(shown, largest->pdata[0], NULL)) {
		g_ptr_array_add(shown, largest->pdata[0]);
		omitted -= findings_weight(largest->pdata[0]) != 0;
	}
	printer->one_of_many = true;
	for (guint i = 0; i < shown->len; i++) {
		print(printer, STYLE_PLAIN, "\n── ");
		print_findings(printer, shown->pdata[i]);
		if (shown->pdata[i] == largest->pdata[0])
			print_usage(printer, shown->pdata[i]);
	}
	begin_section(printer, "Other processes with leaks or misuse");
	print_omitted(printer, omitted);
}

void report_text(const struct profile *profile, unsigned top, bool color, FILE *out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GPtrArray) nameless_modules = g_ptr_array_new();
	struct printer printer = { .out = text,
				   .nameless_modules = nameless_modules,
				   .catalog = profile->catalog,
				   .runtime_sites = runtime_sites_new(profile->catalog),
				   .color = color,
				   .difference = profile->base != NULL,
				   .top = top };
	print(&printer, STYLE_DIM, "ptrace-mtrace: ");
	if (profile->base) {
		print(&printer, STYLE_PLAIN, "changes since ");
		print_untrusted(&printer, STYLE_BOLD, profile->base, REPORT_WIDTH);
		end_line(&printer);
	}
	if (profile->process_count == 0) {
		print(&printer, STYLE_PLAIN, "no process was traced\n");
	} else if (profile->process_count == 1) {
		print_findings(&printer, &profile->processes[0]);
		print_usage(&printer, &profile->processes[0]);
	} else {
		print_overview(&printer, profile);
		print_processes(&printer, profile);
	}
	print_coverage(&printer, profile);
	runtime_sites_free(printer.runtime_sites);
	fwrite(text->str, 1, text->len, out);
}
