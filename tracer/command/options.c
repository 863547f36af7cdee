// The table of options, from which the command line is parsed and --help is printed.
#include "tracer/command/options.h"

#include <getopt.h>
#include <string.h>

#include "tracer/base/error.h"
#include "tracer/base/for_each.h"
#include "tracer/command/option_values.h"
#include "tracer/command/output/format.h"

// The options are in the order of --help. Those before FIRST_REPORT_OPTION apply only to a live
// process.
enum option_id {
	OPTION_ATTACH,
	OPTION_DURATION,
	OPTION_BREAKPOINT_ONLY,
	OPTION_NO_AGENT,
	OPTION_CHECK_ACCESSES,
	OPTION_LAYOUT,
	OPTION_WATCH,
	OPTION_MIN_SIZE,
	OPTION_ALLOCATOR,
	OPTION_ONLY_PROGRAM,
	OPTION_NO_FOLLOW,
	OPTION_NO_LEAK_CHECK,
	OPTION_FORCE,
	OPTION_OUTPUT,
	OPTION_FORMAT,
	OPTION_METRIC,
	OPTION_TOP,
	OPTION_FOCUS,
	OPTION_HIDE,
	OPTION_PAGES,
	OPTION_DEPTH,
	OPTION_INTERVAL,
	OPTION_LOG,
	OPTION_FAIL_ON,
	OPTION_LEAK_EXIT_CODE,
	OPTION_SUPPRESSIONS,
	OPTION_WRITE_SUPPRESSIONS,
	OPTION_RECORD,
	OPTION_READ,
	OPTION_BASE,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
	FIRST_REPORT_OPTION = OPTION_OUTPUT,
};

// getopt_long() gives a long option as this plus its id, clear of the letters.
enum { LONG_OPTION_BASE = 256, HELP_COLUMN = 26, HELP_WIDTH = 80 };
enum { DEFAULT_DEPTH = 256, DEFAULT_FAILURE_STATUS = 23 };

static const struct option_row {
	const char *name;
	const char *value; // NULL for a flag.
	const char *help;
	const char *heading; // Of the group that this option begins.
	char letter;
	bool value_optional;
} rows[OPTION_COUNT] = {
	[OPTION_ATTACH] = { "attach", "PID",
			    .help = "trace a running process until Ctrl-C, then detach",
			    .heading = "Tracing", .letter = 'p' },
	[OPTION_DURATION] = { "duration", "TIME",
			      .help = "report and detach after TIME: 500ms, 2.5s, 10m" },
	[OPTION_BREAKPOINT_ONLY] = { "breakpoint-only", NULL,
				     .help = "faster: allocations and leaks, no access counts" },
	[OPTION_NO_AGENT] = { "no-agent", NULL,
			      .help = "the same by traps alone: slow, maps no code" },
	[OPTION_CHECK_ACCESSES] = { "check-accesses", NULL,
				    .help = "find uses after free and accesses outside a block" },
	[OPTION_LAYOUT] = { "layout", NULL, .help = "also find hot fields and false sharing" },
	[OPTION_WATCH] = { "watch", "PATTERN",
			   .help = "count accesses only to blocks made under this function" },
	[OPTION_MIN_SIZE] = { "min-size", "SIZE",
			      .help = "count accesses only to blocks of SIZE or more" },
	[OPTION_ALLOCATOR] = { "allocator", "KIND=NAME",
			       .help = "trace NAME as a malloc, calloc, realloc or free" },
	[OPTION_ONLY_PROGRAM] = { "only-program", "GLOB",
				  .help = "trace only the executables that match (repeatable)" },
	[OPTION_NO_FOLLOW] = { "no-follow", NULL, .help = "let children run untraced" },
	[OPTION_NO_LEAK_CHECK] = { "no-leak-check", NULL,
				   .help = "skip the leak check, and with it the pause" },
	[OPTION_FORCE] = { "force", NULL, .help = "attach despite an unchecked seccomp filter" },
	[OPTION_OUTPUT] = { "output", "PATH",
			    .help = "report here; - is stdout, %p the pid, %h the host",
			    .heading = "Reports", .letter = 'o' },
	[OPTION_FORMAT] = { "format", "NAME",
			    .help = "see below (default: by PATH's suffix, else text)" },
	[OPTION_METRIC] = { "metric", "NAME",
			    .help = "the weight in folded output (default: allocated)" },
	[OPTION_TOP] = { "top", "N", .help = "rows per section of the text report" },
	[OPTION_FOCUS] = { "focus", "GLOB",
			   .help = "list only sites under this function, file or module" },
	[OPTION_HIDE] = { "hide", "GLOB",
			  .help = "treat such frames as library code: blame their callers" },
	[OPTION_PAGES] = { "pages", NULL,
			   .help = "list every accessed page in order; narrow with --focus" },
	[OPTION_DEPTH] = { "depth", "N", .help = "frames kept per stack (default: 256)" },
	[OPTION_INTERVAL] = { "interval", "TIME",
			      .help = "also report every TIME; SIGUSR1 reports now" },
	[OPTION_LOG] = { "log", "PATH", .help = "one line per allocator call, as it happens",
			 .value_optional = true },
	[OPTION_FAIL_ON] = { "fail-on", "LIST",
			     .help = "exit 23 on leak, new-leak, misuse, growth or peak=SIZE",
			     .heading = "Gates" },
	[OPTION_LEAK_EXIT_CODE] = { "leak-exit-code", "N",
				    .help = "exit with N instead; alone, it fails on a leak" },
	[OPTION_SUPPRESSIONS] = { "suppressions", "FILE",
				  .help = "LeakSanitizer or Valgrind suppressions (repeatable)" },
	[OPTION_WRITE_SUPPRESSIONS] = { "write-suppressions", "FILE",
					.help = "write entries that accept this run's leaks and "
						"misuse" },
	[OPTION_RECORD] = { "record", "TRACE", .help = "also save everything, for any report later",
			    .heading = "Trace files" },
	[OPTION_READ] = { "read", "TRACE", .help = "report on a saved trace; several are merged" },
	[OPTION_BASE] = { "base", "TRACE",
			  .help = "report the difference from this earlier trace" },
	[OPTION_HELP] = { "help", NULL, .help = "show this help", .heading = "Other",
			  .letter = 'h' },
	[OPTION_VERSION] = { "version", NULL, .help = "show the version" },
};

static void print_row(const struct option_row *row, FILE *out)
{
	if (row->heading)
		fprintf(out, "\n%s:\n", row->heading);
	int column = fprintf(out, "  ");
	if (row->letter)
		column += fprintf(out, "-%c, ", row->letter);
	column += fprintf(out, "--%s", row->name);
	if (row->value)
		column += fprintf(out, row->value_optional ? "[=%s]" : " %s", row->value);
	if (column >= HELP_COLUMN) {
		fputc('\n', out);
		column = 0;
	}
	fprintf(out, "%*s%s\n", HELP_COLUMN - column, "", row->help);
}

static void print_choices(FILE *out)
{
	g_autofree char *formats = format_names();
	fprintf(out, "\nFormats: %s\n", formats);
	int column = fprintf(out, "Metrics:");
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		const char *name = metrics[metric].option;
		if (!name)
			continue;
		column += fprintf(out, "%s", metric ? "," : "");
		if (column + strlen(name) + 2 > HELP_WIDTH)
			column = fprintf(out, "\n        ");
		column += fprintf(out, " %s", name);
	}
	fputc('\n', out);
}

void options_print_help(FILE *out)
{
	fputs("Usage: ptrace-mtrace [OPTION...] [--] PROGRAM [ARG...]\n"
	      "       ptrace-mtrace [OPTION...] --attach PID\n"
	      "       ptrace-mtrace [OPTION...] --read TRACE [--read TRACE...]\n\n"
	      "Report an unmodified program's leaks, heap use, and loads and stores per page.\n",
	      out);
	for (int id = 0; id < OPTION_COUNT; id++)
		print_row(&rows[id], out);
	print_choices(out);
	fputs("The exit status is the program's, or 125 if ptrace-mtrace itself fails.\n\n"
	      "Examples:\n"
	      "  ptrace-mtrace ./app input.txt                 leaks, peak and hot pages\n"
	      "  ptrace-mtrace -o report.html ./app            flame graph and heat map\n"
	      "  ptrace-mtrace -p 4242 --duration 30s          what grows in a service\n"
	      "  ptrace-mtrace --fail-on leak,misuse ./tests   fail a CI job on either\n"
	      "  ptrace-mtrace --base old.trace ./app          changes since a --record run\n",
	      out);
}

static bool add_allocator(GArray *allocators, char *text, GError **error)
{
	struct custom_allocator added;
	if (!parse_allocator(text, &added, error))
		return false;
	FOR_EACH_ELEMENT (struct custom_allocator, old, allocators) {
		if (strcmp(old->name, added.name) == 0)
			return old->kind == added.kind ||
			       fail(error, "'%s' is given two kinds", added.name);
	}
	g_array_append_val(allocators, added);
	return true;
}

static bool parse_count(const char *text, int max, uint32_t *ret, GError **error)
{
	int count;
	if (!parse_integer(text, 1, max, &count, error))
		return false;
	*ret = count;
	return true;
}

static bool apply(struct options *options, enum option_id id, char *value, GError **error)
{
	struct tracing_options *tracing = &options->tracing;
	struct report_options *report = &options->report;
	switch (id) {
	case OPTION_ATTACH:
		if (tracing->attach)
			return fail(error, "only one process can be attached to");
		return parse_integer(value, 1, INT_MAX, &tracing->attach, error);
	case OPTION_DURATION:
		return parse_time(value, &tracing->duration, error);
	case OPTION_INTERVAL:
		return parse_time(value, &tracing->interval, error);
	case OPTION_MIN_SIZE:
		return parse_size(value, &tracing->min_size, error);
	case OPTION_ALLOCATOR:
		return add_allocator(tracing->allocators, value, error);
	case OPTION_DEPTH:
		return parse_count(value, MAX_DEPTH, &tracing->depth, error);
	case OPTION_TOP:
		return parse_count(value, INT_MAX, &report->top, error);
	case OPTION_LEAK_EXIT_CODE:
		return parse_integer(value, 1, MAX_EXIT_CODE, &report->failure_status, error);
	case OPTION_FAIL_ON:
		return parse_fail_on(value, &report->fail_on, error);
	case OPTION_METRIC:
		return metric_parse(value, &report->metric, error);
	case OPTION_FORMAT:
		report->format = format_by_name(value, error);
		return report->format;
	case OPTION_ONLY_PROGRAM:
		g_ptr_array_add(tracing->only_programs, value);
		return true;
	case OPTION_WATCH:
		g_ptr_array_add(tracing->watch_patterns, value);
		return true;
	case OPTION_FOCUS:
	case OPTION_HIDE:
		g_ptr_array_add(id == OPTION_FOCUS ? report->focus : report->hide, value);
		return true;
	case OPTION_SUPPRESSIONS:
		g_ptr_array_add(report->suppressions, value);
		return true;
	case OPTION_READ:
		g_ptr_array_add(options->traces, value);
		return true;
	default: // A flag or a path: settle() takes it from what was given.
		return true;
	}
}

// This holds what the command line held: the last value of each option, and whether it came at all.
struct given {
	bool present[OPTION_COUNT];
	const char *value[OPTION_COUNT];
};

// Returns OPTION_COUNT if `code`, from getopt_long(), is no option of ours.
static enum option_id id_of(int code)
{
	if (code >= LONG_OPTION_BASE)
		return code - LONG_OPTION_BASE;
	enum option_id id = 0;
	while (id < OPTION_COUNT && (!code || rows[id].letter != code))
		id++;
	return id;
}

static bool is_abbreviation(const char *argument)
{
	const char *name = argument + strlen("--");
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (strncmp(rows[id].name, name, strcspn(name, "=")) == 0)
			return true;
	}
	return false;
}

static bool fail_misused(int code, const char *argument, GError **error)
{
	enum option_id id = id_of(optopt);
	if (id < OPTION_COUNT && code == ':')
		return fail(error, "--%s needs a value: %s", rows[id].name, rows[id].value);
	if (id < OPTION_COUNT)
		return fail(error, "--%s takes no value", rows[id].name);
	if (optopt)
		return fail(error, "unknown option '-%c'", optopt);
	return fail(error, "%s option '%s'", is_abbreviation(argument) ? "ambiguous" : "unknown",
		    argument);
}

// getopt_long(), unlike GOption, stops at PROGRAM and never takes it for the value of --log.
static bool scan(int argc, char **argv, struct options *options, struct given *given,
		 GError **error)
{
	struct option names[OPTION_COUNT + 1] = { 0 };
	g_autoptr(GString) letters = g_string_new("+:");
	for (int id = 0; id < OPTION_COUNT; id++) {
		const struct option_row *row = &rows[id];
		int has_value = row->value_optional ? optional_argument : row->value != NULL;
		names[id] = (struct option){ row->name, has_value, NULL, LONG_OPTION_BASE + id };
		if (row->letter)
			g_string_append_printf(letters, "%c%s", row->letter, row->value ? ":" : "");
	}

	optind = 0;
	for (int code; (code = getopt_long(argc, argv, letters->str, names, NULL)) != -1;) {
		enum option_id id = id_of(code);
		if (id == OPTION_COUNT)
			return fail_misused(code, argv[optind - 1], error);
		if (optarg && !*optarg)
			return fail(error, "--%s: the value is empty", rows[id].name);
		if (!apply(options, id, optarg, error)) {
			g_prefix_error(error, "--%s: ", rows[id].name);
			return false;
		}
		given->present[id] = true;
		given->value[id] = optarg;
	}
	options->tracing.command = optind < argc ? argv + optind : NULL;
	return true;
}

static void settle(struct options *options, const struct given *given)
{
	struct tracing_options *tracing = &options->tracing;
	struct report_options *report = &options->report;
	options->action = given->present[OPTION_READ] ? ACTION_READ : ACTION_TRACE;
	if (given->present[OPTION_BREAKPOINT_ONLY])
		tracing->mode = MODE_BREAKPOINT_ONLY;
	if (given->present[OPTION_NO_AGENT])
		tracing->mode = MODE_NO_AGENT;
	if (given->present[OPTION_CHECK_ACCESSES])
		tracing->mode = MODE_CHECK_ACCESSES;
	tracing->counts_fields = given->present[OPTION_LAYOUT];
	tracing->follow = !given->present[OPTION_NO_FOLLOW];
	tracing->skips_leak_check = given->present[OPTION_NO_LEAK_CHECK];
	tracing->force = given->present[OPTION_FORCE];
	if (!given->present[OPTION_DEPTH]) // A trace is read as deep as it was recorded.
		tracing->depth = options->action == ACTION_READ ? MAX_DEPTH : DEFAULT_DEPTH;

	const char *standard = options->action == ACTION_READ ? "-" : NULL;
	report->output = given->value[OPTION_OUTPUT] ?: standard;
	report->log = given->present[OPTION_LOG];
	report->log_path = given->value[OPTION_LOG] ?: standard;
	report->lists_pages = given->present[OPTION_PAGES];
	report->record = given->value[OPTION_RECORD];
	report->base = given->value[OPTION_BASE];
	report->write_suppressions = given->value[OPTION_WRITE_SUPPRESSIONS];
	if (given->present[OPTION_LEAK_EXIT_CODE] && !given->present[OPTION_FAIL_ON])
		report->fail_on = (struct fail_on){ .chosen[FAIL_ON_LEAK] = true, .quiet = true };
	if (!report->format)
		report->format = format_for_path(report->output);
	tracing->streaming = report->log || report->record || format_follows_events(report->format);
}

static bool check_subject(const struct options *options, const struct given *given, GError **error)
{
	char **command = options->tracing.command;
	bool reading = options->action == ACTION_READ;
	for (int id = 0; reading && id < FIRST_REPORT_OPTION; id++) {
		if (given->present[id])
			return fail(error, "--%s is for a live process, and conflicts with --read",
				    rows[id].name);
	}
	for (int id = 0; given->present[OPTION_CHECK_ACCESSES] && id <= OPTION_NO_AGENT; id++) {
		if (given->present[id] && id != OPTION_DURATION)
			return fail(error, "--check-accesses conflicts with --%s: %s",
				    rows[id].name,
				    id == OPTION_ATTACH ? "it must pad every block, from the start"
							: "it must see every load and store");
	}
	bool launching = !reading && !options->tracing.attach;
	if (launching && !command)
		return fail(error,
			    "nothing to trace: give a PROGRAM, --attach PID or --read TRACE");
	if (!launching && command)
		return fail(error, "--%s conflicts with a program to run ('%s')",
			    reading ? "read" : "attach", command[0]);
	return true;
}

static bool check_report(const struct options *options, const struct given *given, GError **error)
{
	const struct report_options *report = &options->report;
	if (given->present[OPTION_METRIC] && !report->format->weighted)
		return fail(error, "--metric is for --format folded, not %s", report->format->name);
	if (options->tracing.skips_leak_check &&
	    (report->fail_on.chosen[FAIL_ON_LEAK] || report->fail_on.chosen[FAIL_ON_NEW_LEAK]))
		return fail(error, "--no-leak-check conflicts with failing on leaks");
	if (report->fail_on.chosen[FAIL_ON_NEW_LEAK] && !report->base)
		return fail(error, "--fail-on new-leak needs --base TRACE to compare with");
	if ((report->base || report->focus->len) && format_follows_events(report->format))
		return fail(error, "--%s conflicts with --format %s, which lists single calls",
			    report->base ? "base" : "focus", report->format->name);
	if (report->lists_pages && (!report->format->annotated || report->base))
		return fail(error, "--pages is for text, json and html, and not for --base");
	if (report->lists_pages && options->tracing.mode != MODE_WATCH)
		return fail(error, "--pages conflicts with --%s, which counts no accesses",
			    trace_mode_name(options->tracing.mode));
	if (report->hide->len && !report->format->annotated)
		return fail(error, "--hide is for text, json and html; %s blames no frame",
			    report->format->name);
	if (options->tracing.mode == MODE_WATCH)
		return true;
	const char *mode = trace_mode_name(options->tracing.mode);
	for (int id = OPTION_LAYOUT; id <= OPTION_MIN_SIZE; id++) {
		if (given->present[id])
			return fail(error, "--%s conflicts with --%s, which counts no accesses",
				    rows[id].name, mode);
	}
	if (metrics[report->metric].evidence == EVIDENCE_ACCESSES)
		return fail(error, "--metric %s conflicts with --%s, which counts no accesses",
			    metrics[report->metric].option, mode);
	return true;
}

bool options_parse(int argc, char **argv, struct options *ret, GError **error)
{
	*ret = (struct options){
		.tracing.watch_patterns = g_ptr_array_new(),
		.tracing.only_programs = g_ptr_array_new(),
		.tracing.allocators = g_array_new(false, false, sizeof(struct custom_allocator)),
		.report.focus = g_ptr_array_new(),
		.report.hide = g_ptr_array_new(),
		.report.suppressions = g_ptr_array_new(),
		.report.failure_status = DEFAULT_FAILURE_STATUS,
		.traces = g_ptr_array_new(),
	};
	struct given given = { 0 };
	if (!scan(argc, argv, ret, &given, error))
		return false;
	if (given.present[OPTION_HELP] || given.present[OPTION_VERSION]) {
		ret->action = given.present[OPTION_HELP] ? ACTION_HELP : ACTION_VERSION;
		return true;
	}
	settle(ret, &given);
	return check_subject(ret, &given, error) && check_report(ret, &given, error);
}

void options_clear(struct options *options)
{
	g_ptr_array_unref(options->tracing.watch_patterns);
	g_ptr_array_unref(options->tracing.only_programs);
	g_array_unref(options->tracing.allocators);
	g_ptr_array_unref(options->report.focus);
	g_ptr_array_unref(options->report.hide);
	g_ptr_array_unref(options->report.suppressions);
	g_ptr_array_unref(options->traces);
}
