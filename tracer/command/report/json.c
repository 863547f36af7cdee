// The JSON report: the whole profile, and the findings on it.
#include "tracer/command/report/json.h"

#include "disasm/instruction_text.h"
#include "tracer/base/table.h"
#include "tracer/command/heap/heat_log.h"
#include "tracer/command/profile/patterns.h"
#include "tracer/command/report/json_findings.h"
#include "tracer/command/report/json_holders.h"
#include "tracer/command/report/json_layout.h"
#include "tracer/command/report/json_memory.h"

enum { FORMAT_VERSION = 1 };

struct json_report {
	struct json_writer *json;
	const struct profile *profile;
	struct catalog *catalog;
	struct finder *finder;
	GArray *used_frames; // Catalog ids, in the order of the document's "frames".
	uint32_t *frame_indexes; // From a catalog id to its innermost entry in "frames", plus one.
	uint32_t entry_count;
};

// Returns the first entry of a frame in "frames"; its other locations follow it.
static uint32_t frame_index(struct json_report *report, uint32_t id)
{
	if (!report->frame_indexes[id]) {
		report->frame_indexes[id] = report->entry_count + 1;
		report->entry_count += catalog_symbolize(report->catalog, id)->location_count;
		g_array_append_val(report->used_frames, id);
	}
	return report->frame_indexes[id] - 1;
}

static void put_stack(struct json_report *report, const uint32_t *frames, uint32_t depth)
{
	json_open(report->json, "stack", '[');
	for (uint32_t i = 0; i < depth; i++) {
		uint32_t first = frame_index(report, frames[i]);
		uint32_t count = catalog_frame(report->catalog, frames[i])->location_count;
		for (uint32_t j = 0; j < count; j++)
			json_number(report->json, NULL, first + j);
	}
	json_close(report->json, ']');
}

static void put_frames(struct json_report *report)
{
	json_open(report->json, "frames", '[');
	for (guint i = 0; i < report->used_frames->len; i++) {
		const struct frame_info *frame = catalog_frame(
			report->catalog, g_array_index(report->used_frames, uint32_t, i));
		for (uint32_t j = 0; j < frame->location_count; j++) {
			const struct location *location = &frame->locations[j];
			json_open(report->json, NULL, '{');
			json_string(report->json, "function", location->function);
			json_string(report->json, "file", location->file);
			json_measured(report->json, "line", location->line, location->line);
			json_bool(report->json, "inlined", location->inlined);
			json_string(report->json, "module",
				    catalog_module_path(report->catalog, frame->module));
			json_address(report->json, "offset", frame->offset);
			json_close(report->json, '}');
		}
	}
	json_close(report->json, ']');
}

// `site` is NULL for the process's own.
static void put_metrics(struct json_report *report, enum metric_home home,
			const struct profile_process *process, const struct profile_site *site)
{
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		if (metrics[metric].home == home)
			json_measured(
				report->json, metrics[metric].measure.key,
				metric_of(metric, site ? &site->totals : &process->totals, NULL),
				metric_is_measured(metric, report->profile, process, site));
	}
}

static void put_totals(struct json_report *report, const struct profile_process *process,
		       const struct profile_site *site)
{
	json_open(report->json, "totals", '{');
	put_metrics(report, HOME_TOTALS, process, site);
	json_close(report->json, '}');
}

static void put_amount(struct json_report *report, const char *key, struct amount amount)
{
	json_open(report->json, key, '{');
	json_number(report->json, "blocks", amount.blocks);
	json_number(report->json, "bytes", amount.bytes);
	json_close(report->json, '}');
}

static void put_leaks(struct json_report *report, const struct leaks *leaks, bool checked)
{
	if (!json_open_if(report->json, "leaks", '{', checked))
		return;
	for (enum leak_kind kind = 0; kind < LEAK_KIND_COUNT; kind++)
		put_amount(report, leak_kind_name(kind), leaks->kinds[kind]);
	put_amount(report, "suppressed", leaks->suppressed);
	json_close(report->json, '}');
}

static void put_thread(struct json_report *report, const struct profile_thread *thread,
		       bool checked)
{
	json_open(report->json, NULL, '{');
	json_number(report->json, "tid", thread->tid);
	json_string(report->json, "name", thread->name);
	json_number(report->json, "allocations", thread->allocations);
	json_number(report->json, "live_blocks", thread->live.blocks);
	json_number(report->json, "live_bytes", thread->live.bytes);
	json_measured(report->json, "leaked_blocks", thread->leaked.blocks, checked);
	json_measured(report->json, "leaked_bytes", thread->leaked.bytes, checked);
	json_close(report->json, '}');
}

static void put_distribution(struct json_report *report, const char *key,
			     const struct distribution *distribution, int64_t count)
{
	if (!json_open_if(report->json, key, '{', count && !report->profile->base))
		return;
	json_number(report->json, "min", (int64_t)distribution->min);
	json_number(report->json, "median", (int64_t)distribution->median);
	json_number(report->json, "max", (int64_t)distribution->max);
	json_close(report->json, '}');
}

static void put_sites(const struct findings_writer *writer, const struct profile_process *process)
{
	struct json_report *report = writer->context;
	json_open(report->json, "sites", '[');
	for (size_t i = 0; i < process->site_count; i++) {
		const struct profile_site *site = &process->sites[i];
		if (site_number(process, i) == NO_ID)
			continue;
		json_open(report->json, NULL, '{');
		json_string(report->json, "allocator",
			    catalog_allocator(report->catalog, site->allocator)->name);
		put_stack(report, site->frames, site->depth);
		json_bool(report->json, "truncated", site->truncated);
		put_totals(report, process, site);
		put_leaks(report, &site->leaks, process->checked);
		put_metrics(report, HOME_SITE, process, site);
		put_distribution(report, "sizes", &site->sizes, site->totals.allocations);
		put_distribution(report, "lifetimes_ns", &site->lifetimes, site->totals.frees);
		json_put_site_structure(report->json, process, site);
		json_put_fields(writer, process, site);
		json_open(report->json, "threads", '[');
		for (size_t j = 0; j < site->thread_count; j++)
			put_thread(report, &site->threads[j], process->checked);
		json_close(report->json, ']');
		json_close(report->json, '}');
	}
	json_close(report->json, ']');
}

static void put_accesses(struct json_report *report, const struct profile_process *process)
{
	if (!process_has_accesses(process)) {
		json_null(report->json, "pages");
		json_null(report->json, "accessors");
		return;
	}
	json_open(report->json, "pages", '[');
	for (size_t i = 0; i < process->page_count; i++) {
		const struct profile_page *page = &process->pages[i];
		if (!page_is_in_focus(process, page))
			continue;
		json_open(report->json, NULL, '{');
		json_put_page(report->json, page);
		json_number(report->json, "heat_discount", page->discount);
		json_open(report->json, "sites", '[');
		json_put_page_sites(report->json, process, page);
		json_close(report->json, ']');
		json_close(report->json, '}');
	}
	json_close(report->json, ']');
	json_open(report->json, "accessors", '[');
	for (size_t i = 0; i < process->accessor_count; i++) {
		const struct profile_accessor *accessor = &process->accessors[i];
		json_open(report->json, NULL, '{');
		json_number(report->json, "frame", frame_index(report, accessor->frame));
		g_autofree char *instruction = instruction_text(&accessor->instruction);
		json_string(report->json, "instruction", instruction);
		json_number(report->json, "loads", accessor->loads);
		json_number(report->json, "stores", accessor->stores);
		json_number(report->json, "heat_discount", accessor->discount);
		json_close(report->json, '}');
	}
	json_close(report->json, ']');
}

// `thread` is NULL if it is not known.
static void put_call(struct json_report *report, const char *key, const struct site_info *site,
		     const struct thread_info *thread)
{
	if (!site) {
		json_null(report->json, key);
		return;
	}
	json_open(report->json, key, '{');
	json_string(report->json, "allocator",
		    catalog_allocator(report->catalog, site->allocator)->name);
	put_stack(report, site->frames, site->depth);
	json_measured(report->json, "tid", thread ? thread->tid : 0, thread);
	json_close(report->json, '}');
}

static void put_access(struct json_report *report, const struct misuse *misuse)
{
	if (!misuse_is_access(misuse)) {
		json_null(report->json, "access");
		return;
	}
	json_open(report->json, "access", '{');
	put_stack(report, misuse->call->frames, misuse->call->depth);
	json_bool(report->json, "store", misuse->store);
	json_number(report->json, "size", (int64_t)misuse->access_size);
	json_number(report->json, "offset", (int64_t)(misuse->pointer - misuse->block_address));
	json_string(report->json, "function", misuse->routine);
	json_close(report->json, '}');
}

static void put_misuses(struct json_report *report, const struct profile_process *process)
{
	json_open(report->json, "misuses", '[');
	for (size_t i = 0; i < process->misuse_count; i++) {
		const struct misuse *misuse = &process->misuses[i];
		json_open(report->json, NULL, '{');
		json_string(report->json, "kind", misuse_kind_name(misuse->kind));
		json_number(report->json, "count", misuse->count);
		json_bool(report->json, "fatal", misuse->fatal);
		json_number(report->json, "tid", misuse->thread->tid);
		json_address(report->json, "pointer", misuse->pointer);
		json_address(report->json, "block", misuse->block_address);
		json_measured(report->json, "size", (int64_t)misuse->block_size,
			      misuse->block_size || misuse_is_access(misuse));
		put_call(report, "call", misuse_is_access(misuse) ? NULL : misuse->call,
			 misuse->thread);
		put_access(report, misuse);
		put_call(report, "allocation", misuse->allocation, misuse->allocating_thread);
		put_call(report, "first_free", misuse->first_free, misuse->freeing_thread);
		json_close(report->json, '}');
	}
	json_close(report->json, ']');
}

static void put_end(struct json_report *report, const struct process_end *how)
{
	static const char *const keys[] = { [END_RUNNING] = "running",
					    [END_EXIT] = "exit_code",
					    [END_SIGNAL] = "signal",
					    [END_EXEC] = "exec",
					    [END_DETACHED] = "detached" };
	json_open(report->json, "end", '{');
	if (how->kind == END_EXIT || how->kind == END_SIGNAL)
		json_number(report->json, keys[how->kind], how->code);
	else
		json_bool(report->json, keys[how->kind], true);
	json_close(report->json, '}');
}

static void put_memory(struct json_report *report, const struct profile_process *process)
{
	json_open(report->json, "memory", '{');
	json_measured(report->json, "resident_bytes", process->resident_bytes,
		      process->resident_bytes);
	json_put_rss(report->json, &process->memory);
	json_measured(report->json, "occupied_pages", process->occupied_pages,
		      !report->profile->base);
	json_measured(report->json, "pinned_pages", process->pinned_pages, !report->profile->base);
	json_close(report->json, '}');
	json_open(report->json, "timeline", '[');
	for (size_t i = 0; i < process->sample_count; i++) {
		const struct history_sample *sample = &process->timeline[i];
		// A span that repeats the one before it is left out.
		if (i && i + 1 < process->sample_count &&
		    sample->live_bytes == sample[-1].live_bytes &&
		    sample->peak_bytes == sample->live_bytes)
			continue;
		json_open(report->json, NULL, '{');
		json_number(report->json, "time_ns", (int64_t)sample->time);
		json_number(report->json, "live_bytes", sample->live_bytes);
		json_number(report->json, "peak_bytes", sample->peak_bytes);
		json_close(report->json, '}');
	}
	json_close(report->json, ']');
}

static void put_working_set(struct json_writer *json, const struct profile_process *process)
{
	if (!json_open_if(json, "working_set", '[', process->span_count))
		return;
	for (size_t i = 0; i < process->span_count; i++) {
		json_open(json, NULL, '{');
		json_number(json, "time_ns", (int64_t)process->spans[i].time);
		json_number(json, "pages", (int64_t)span_pages(&process->spans[i]));
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void put_coverage(struct json_report *report, const struct profile_process *process)
{
	json_open(report->json, "coverage", '{');
	json_open(report->json, "allocators", '[');
	for (size_t i = 0; i < process->allocator_count; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(report->catalog, process->allocators[i]);
		g_autofree char *name =
			g_strconcat(catalog_module_name(report->catalog, allocator->module), ":",
				    allocator->name, NULL);
		json_string(report->json, NULL, name);
	}
	json_close(report->json, ']');
	json_number(report->json, "truncated_stacks", process->truncated_stacks);
	json_number(report->json, "unknown_frees", process->unknown_frees);
	json_number(report->json, "failed_calls", process->failed_calls);
	json_bool(report->json, "selective", process->selective);
	json_open(report->json, "notes", '[');
	if (process->origin == ORIGIN_ATTACH)
		json_string(report->json, NULL,
			    "This report covers the blocks allocated since the attach.");
	for (size_t i = 0; i < process->note_count; i++)
		json_string(report->json, NULL, process->notes[i]);
	json_close(report->json, ']');
	json_close(report->json, '}');
}

static uint64_t number_place(void *context, struct place place)
{
	return frame_index(context, place.frame) + place.location;
}

static void put_finding_stack(void *context, const struct site_info *stack)
{
	put_stack(context, stack->frames, stack->depth);
}

static void put_process(struct json_report *report, const struct profile_process *process)
{
	json_open(report->json, NULL, '{');
	json_number(report->json, "pid", process->pid);
	json_measured(report->json, "parent_pid", process->parent_pid, process->parent_pid);
	json_open(report->json, "command", '[');
	for (const char *const *argument = process->command; *argument; argument++)
		json_string(report->json, NULL, *argument);
	json_close(report->json, ']');
	json_string(report->json, "mode", trace_mode_name(process->mode));
	json_string(report->json, "origin", process_origin_name(process->origin));
	put_end(report, &process->end);
	json_number(report->json, "start_ns", (int64_t)process->start_time);
	json_number(report->json, "end_ns", (int64_t)process->end.time);
	put_totals(report, process, NULL);
	put_leaks(report, &process->leaks, process->checked);
	const struct findings_writer writer = { report->json, report->finder, number_place,
						put_finding_stack, report };
	put_sites(&writer, process);
	json_put_roots(report->json, process);
	put_accesses(report, process);
	put_misuses(report, process);
	json_number(report->json, "suppressed_misuses", process->suppressed_misuses);
	put_memory(report, process);
	put_working_set(report->json, process);
	put_coverage(report, process);
	json_put_shared_lines(&writer, process);
	json_put_mappings(&writer, &process->memory);
	json_put_crash(&writer, process);
	json_put_findings(&writer, process);
	json_close(report->json, '}');
}

static void put_unused_suppressions(struct json_writer *json, const struct profile *profile)
{
	json_open(json, "unused_suppressions", '[');
	for (size_t i = 0; i < profile->unused_suppression_count; i++) {
		const struct suppression_origin *entry = &profile->unused_suppressions[i];
		json_open(json, NULL, '{');
		json_string(json, "file", entry->path);
		json_number(json, "line", entry->line);
		json_string(json, "name", entry->name);
		json_close(json, '}');
	}
	json_close(json, ']');
}

void report_json(const struct profile *profile, FILE *out)
{
	struct json_writer json = json_writer_begin(out, false);
	g_autoptr(GArray) used_frames = g_array_new(false, false, sizeof(uint32_t));
	g_autofree uint32_t *frame_indexes =
		table_alloc(catalog_frame_count(profile->catalog), sizeof(uint32_t));
	struct json_report report = { .json = &json,
				      .profile = profile,
				      .catalog = profile->catalog,
				      .finder = finder_new(profile, (struct finder_settings){ 0 }),
				      .used_frames = used_frames,
				      .frame_indexes = frame_indexes };
	json_open(&json, NULL, '{');
	json_number(&json, "format_version", FORMAT_VERSION);
	if (profile->base)
		json_string(&json, "base", profile->base);
	json_open(&json, "processes", '[');
	for (size_t i = 0; i < profile->process_count; i++)
		put_process(&report, &profile->processes[i]);
	json_close(&json, ']');
	json_put_run_findings(&(struct findings_writer){ &json, report.finder, number_place,
							 put_finding_stack, &report });
	put_unused_suppressions(&json, profile);
	put_frames(&report);
	json_close(&json, '}');
	json_writer_finish(&json);
	finder_free(report.finder);
}
