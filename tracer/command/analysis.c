// Hands each event to the heap model and to the outputs, and writes the reports that are due.
#include "tracer/command/analysis.h"

#include <string.h>

#include "tracer/base/for_each.h"
#include "tracer/base/text.h"
#include "tracer/command/ci/suppression_file.h"
#include "tracer/command/compare/baseline.h"
#include "tracer/command/fields/field_folding.h"
#include "tracer/command/leaks/leak_check.h"
#include "tracer/command/memory/rss.h"
#include "tracer/command/outlets.h"
#include "tracer/command/output/format.h"
#include "tracer/command/profile/patterns.h"
#include "tracer/command/trace/replay.h"
#include "tracer/command/trace/writer.h"

struct analysis {
	const struct options *options;
	struct model *model;
	struct suppressions *suppressions;
	struct baseline *baseline;
	struct outlets outlets;
	GString *warnings;
	bool dropped_event;
};

static bool load_inputs(struct analysis *analysis, GError **error)
{
	const struct options *options = analysis->options;
	FOR_EACH (const char *, path, options->report.suppressions) {
		if (!suppressions_load(analysis->suppressions, path, error))
			return false;
	}
	if (!options->report.base)
		return true;
	analysis->baseline = baseline_load(options->report.base, options->tracing.depth,
					   analysis->suppressions, error);
	return analysis->baseline;
}

struct analysis *analysis_new(const struct options *options, GError **error)
{
	struct analysis *analysis = g_new0(struct analysis, 1);
	analysis->options = options;
	analysis->model = model_new();
	analysis->suppressions = suppressions_new();
	analysis->warnings = g_string_new(NULL);
	if (!load_inputs(analysis, error) ||
	    !outlets_open(&analysis->outlets, options, analysis->model, error)) {
		analysis_destroy(analysis);
		return NULL;
	}
	catalog_renew_names(model_catalog(analysis->model), options->tracing.attach);
	return analysis;
}

void analysis_destroy(struct analysis *analysis)
{
	outlets_clear(&analysis->outlets);
	baseline_destroy(analysis->baseline);
	suppressions_free(analysis->suppressions);
	model_free(analysis->model);
	g_string_free(analysis->warnings, true);
	g_free(analysis);
}

static bool has_begun(const struct analysis *analysis)
{
	return model_process_count(analysis->model) > 0;
}

bool analysis_flush(struct analysis *analysis)
{
	if (has_begun(analysis))
		outlets_flush(&analysis->outlets, false);
	return !analysis->outlets.failure;
}

static bool write_profile(struct analysis *analysis, struct profile *profile, bool final,
			  GError **error)
{
	const struct report_options *options = &analysis->options->report;
	struct output_file *output = analysis->outlets.all[OUTLET_REPORT].output;
	if (!options->format->appendable)
		output_rewind(output);
	profile->hidden = options->hide;
	profile->lists_pages = options->lists_pages;
	struct profile *difference =
		analysis->baseline ? baseline_compare(analysis->baseline, profile) : NULL;
	profile_focus(difference ?: profile, options->focus);
	struct format_settings settings = { options->metric, options->top };
	bool written =
		format_write(options->format, difference ?: profile, settings, output, error);
	const char **idle = (difference ?: profile)->idle_focus;
	for (; final && !options->format->annotated && idle && *idle; idle++) {
		g_autofree char *glob = text_safe(*idle);
		g_string_append_printf(analysis->warnings,
				       "ptrace-mtrace: --focus '%s' matched no stack\n", glob);
	}
	if (difference)
		difference_free(difference);
	return written;
}

// A format that cannot be appended to is rewritten in place, which takes a file of its own.
static void write_interim_report(struct analysis *analysis)
{
	const struct outlet *report = &analysis->outlets.all[OUTLET_REPORT];
	if (!analysis_flush(analysis) || !has_begun(analysis) || report->sink ||
	    (!analysis->options->report.format->appendable && !output_path(report->output)))
		return;
	catalog_renew_names(model_catalog(analysis->model), analysis->options->tracing.attach);
	struct profile *profile = profile_build(analysis->model, analysis->suppressions);
	profile->counts_may_lag =
		analysis->options->action == ACTION_READ && analysis->options->tracing.interval;
	// What has not been measured yet may be by the final report, which does check.
	write_profile(analysis, profile, false, NULL);
	profile_free(profile);
	analysis_flush(analysis);
}

static bool dispatch(void *context, const struct event *event, GError **error)
{
	struct analysis *analysis = context;
	if (!model_consume(analysis->model, event, error))
		return false;
	if (event->type == EVENT_PROCESS && model_process_count(analysis->model) == 1)
		outlets_begin(&analysis->outlets, event->started.pid);
	outlets_consume(&analysis->outlets, event);
	if (event->type == EVENT_REPORT)
		write_interim_report(analysis);
	return true;
}

static bool add_note(struct analysis *analysis, uint32_t process, struct note note)
{
	struct event event = { .type = EVENT_NOTE, .process = process, .note = note };
	return dispatch(analysis, &event, NULL);
}

// One note is enough to withhold the all-clear, and a flood of them would help nobody.
static void note_dropped_event(struct analysis *analysis, const struct event *event, GError **cause)
{
	if (analysis->dropped_event)
		return;
	analysis->dropped_event = true;
	g_prefix_error(cause, "Events that made no sense were dropped: ");
	uint32_t process = event->type >= EVENT_IMAGE ? event->process : 0;
	if (!add_note(analysis, process, (struct note){ (*cause)->message, .blind = true }))
		outlets_keep_failure(&analysis->outlets, cause);
}

void analysis_consume(struct analysis *analysis, const struct event *event)
{
	g_autoptr(GError) error = NULL;
	// The reports of a recorded run must equal those of its trace.
	bool accepted = analysis->outlets.all[OUTLET_TRACE].sink
				? trace_round_times(event, dispatch, analysis, &error)
				: dispatch(analysis, event, &error);
	if (!accepted)
		note_dropped_event(analysis, event, &error);
}

void analysis_measure_rss(struct analysis *analysis, uint32_t process,
			  const struct snapshot *snapshot, const struct own_mappings *own,
			  bool at_start)
{
	struct event event = { .type = EVENT_MEMORY, .process = process };
	if (!measure_rss(analysis->model, process, snapshot, own, &event.memory))
		return;
	event.memory.at_start = at_start;
	analysis_consume(analysis, &event);
	memory_usage_clear(&event.memory);
}

void analysis_consume_layout(struct analysis *analysis, struct event event)
{
	g_autoptr(GPtrArray) storage = g_ptr_array_new_with_free_func(g_free);
	fold_fields(analysis->model, event.process, &event.layout, storage);
	analysis_consume(analysis, &event);
}

void analysis_check_leaks(struct analysis *analysis, uint32_t process,
			  const struct snapshot *snapshot, bool (*release)(void *), void *context)
{
	g_autoptr(GError) error = NULL;
	struct event event = { .type = EVENT_VERDICT, .process = process };
	bool checked = leak_check(analysis->model, process, snapshot, &event.verdict, &error);
	const char *failure = checked ? NULL : error->message;
	if (!release(context))
		failure =
			"A leak check gave no verdict, because the command was stopped or blocked "
			"and the process was not kept waiting for it.";
	if (failure)
		add_note(analysis, process, (struct note){ failure, .voids_verdict = true });
	else
		analysis_consume(analysis, &event);
	if (checked)
		verdict_clear(&event.verdict);
}

void analysis_progress(const struct analysis *analysis, uint64_t *ret_allocations,
		       uint64_t *ret_live_bytes)
{
	model_progress(analysis->model, ret_allocations, ret_live_bytes);
}

struct backlogs *analysis_backlogs(const struct analysis *analysis)
{
	return analysis->outlets.backlogs;
}

bool analysis_streams_to_terminal(const struct analysis *analysis)
{
	return outlets_stream_to_terminal(&analysis->outlets);
}

static bool keep_reading(void *context)
{
	return analysis_flush(context);
}

bool analysis_read_traces(struct analysis *analysis, GError **error)
{
	const struct options *options = analysis->options;
	const struct replay_request request = {
		.paths = (const char *const *)options->traces->pdata,
		.path_count = options->traces->len,
		.depth = options->tracing.depth,
		.interval = options->tracing.interval,
		.consume = dispatch,
		.keep_going = keep_reading,
		.context = analysis,
	};
	return replay(&request, error) && outlets_check(&analysis->outlets, error);
}

// An export that lacks calls or leaks must not pass for complete.
static void warn_of_blindness(GString *warnings, const struct profile *profile)
{
	for (size_t i = 0; i < profile->process_count; i++) {
		const struct profile_process *process = &profile->processes[i];
		for (size_t j = 0;
		     (process->blind || process_lacks_check(process)) && j < process->note_count;
		     j++) {
			g_string_append_printf(warnings, "ptrace-mtrace: pid %d: ", process->pid);
			text_append_safe(warnings, process->notes[j]);
			g_string_append_c(warnings, '\n');
		}
	}
}

static enum judgement judge(struct analysis *analysis, const struct profile *profile)
{
	const struct fail_on *fail_on = &analysis->options->report.fail_on;
	struct profile *difference = fail_on->chosen[FAIL_ON_NEW_LEAK]
					     ? baseline_compare(analysis->baseline, profile)
					     : NULL;
	enum judgement judgement = fail_on_judge(fail_on, profile, difference, analysis->warnings);
	if (difference)
		difference_free(difference);
	return judgement;
}

static enum judgement write_final_report(struct analysis *analysis)
{
	struct profile *profile = profile_build(analysis->model, analysis->suppressions);
	if (!analysis->options->report.format->annotated)
		warn_of_blindness(analysis->warnings, profile);
	GError *error = NULL;
	if (!analysis->outlets.all[OUTLET_REPORT].sink &&
	    !write_profile(analysis, profile, true, &error))
		outlets_keep_failure(&analysis->outlets, &error);
	const struct output_file *accepted = analysis->outlets.all[OUTLET_SUPPRESSIONS].output;
	if (accepted)
		suppression_file_write(profile, output_stream(accepted));
	enum judgement judgement = judge(analysis, profile);
	profile_free(profile);
	return judgement;
}

// A misspelt glob must not pass a gate.
static enum judgement judge_empty_run(struct analysis *analysis)
{
	g_string_append(
		analysis->warnings,
		"ptrace-mtrace: no process matched --only-program, so there is no report\n");
	return fail_on_judge(&analysis->options->report.fail_on, &(struct profile){ 0 }, NULL,
			     analysis->warnings);
}

// The word goes through the event stream, so that a recorded trace has it too.
static void note_idle_watch_patterns(struct analysis *analysis)
{
	const GPtrArray *globs = analysis->options->tracing.watch_patterns;
	for (guint i = 0; i < globs->len; i++) {
		if (watch_pattern_matched(analysis->model, globs->pdata[i]))
			continue;
		g_autofree char *text =
			g_strdup_printf("--watch '%s' matched no stack.", (char *)globs->pdata[i]);
		add_note(analysis, 0, (struct note){ .text = text });
	}
}

bool analysis_finish(struct analysis *analysis, enum judgement *ret_judgement, GError **error)
{
	*ret_judgement = JUDGED_CLEAN;
	backlogs_wind_down(analysis->outlets.backlogs);
	catalog_renew_names(model_catalog(analysis->model), false);
	if (has_begun(analysis)) {
		note_idle_watch_patterns(analysis);
		outlets_flush(&analysis->outlets, true);
		*ret_judgement = write_final_report(analysis);
		outlets_flush_streams(&analysis->outlets);
	} else if (analysis->options->tracing.only_programs->len) {
		*ret_judgement = judge_empty_run(analysis);
	}
	backlogs_finish(analysis->outlets.backlogs);
	outlets_flush_streams(&analysis->outlets); // For the errors that the last writes met.
	return outlets_check(&analysis->outlets, error);
}

const char *analysis_warnings(const struct analysis *analysis)
{
	return analysis->warnings->str;
}

void analysis_print_saved(const struct analysis *analysis, FILE *out)
{
	if (has_begun(analysis))
		outlets_print_saved(&analysis->outlets, out);
}
