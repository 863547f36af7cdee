// Draws and clears the line that shows an attach at work.
#include "tracer/command/collect/status_line.h"

#include "tracer/base/text.h"
#include "tracer/base/units.h"
#include "tracer/command/collect/collector.h"

#define CLEAR_LINE "\r\033[K"

enum { SURVIVORS_NAMED = 5 };

static void G_GNUC_PRINTF(2, 3) say(const struct analysis *analysis, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	backlog_write(backlogs_stderr(analysis_backlogs(analysis)), text, strlen(text));
}

void status_line_show(const struct analysis *analysis, uint64_t nanoseconds)
{
	uint64_t allocations, live_bytes;
	analysis_progress(analysis, &allocations, &live_bytes);
	say(analysis, CLEAR_LINE "%s: %s allocations, %s live. Ctrl-C reports and detaches. ",
	    units_duration(nanoseconds).text, units_count((int64_t)allocations).text,
	    units_size((int64_t)live_bytes).text);
}

void status_line_clear(const struct analysis *analysis)
{
	say(analysis, CLEAR_LINE);
}

void print_notice(const struct analysis *analysis, const char *text)
{
	g_autofree char *safe = text_safe(text);
	say(analysis, "ptrace-mtrace: %s\n", safe);
}

void print_survivors(const struct analysis *analysis, GHashTable *processes)
{
	g_autoptr(GList) survivors = g_hash_table_get_values(processes);
	g_autoptr(GString) names = g_string_new(NULL);
	unsigned named = 0;
	for (const GList *item = survivors; item && named < SURVIVORS_NAMED;
	     item = item->next, named++) {
		const struct collected_process *process = item->data;
		g_string_append(names, named ? ", " : "");
		text_append_safe(names, text_basename(process->program));
		g_string_append_printf(names, " (pid %d)", process->pid);
	}
	if (named < g_hash_table_size(processes))
		g_string_append_printf(names, " and %u more", g_hash_table_size(processes) - named);
	if (named)
		say(analysis,
		    "ptrace-mtrace: the program has ended; waiting for %s. Ctrl-C reports and "
		    "detaches.\n",
		    names->str);
}
