// Sums the model's owners by site, and has the other files of this folder add their parts of a
// profile.
#include "tracer/base/for_each.h"
#include "tracer/base/table.h"
#include "tracer/command/heap/heap.h"
#include "tracer/command/profile/profile.h"
#include "tracer/command/profile/profile_accesses.h"
#include "tracer/command/profile/verdict_build.h"
#include "tracer/command/suppressions/suppressor.h"

struct builder {
	struct profile *profile;
	struct profile_process *process;
	const struct heap *heap;
	struct suppressor *suppressor;
	GError *unread_suppressions; // Why the program's own could not be applied.
	// From the first id of a site to its index in the profile, or NO_ID.
	uint32_t *site_indexes;
	uint32_t *owners; // Owner indexes, grouped by site: one for each of `threads`.
	struct profile_thread *threads;
	uint32_t *thread_indexes; // The inverse of `owners`.
};

// Lists the sites that allocated, each with room for its threads.
static void list_sites(struct builder *builder)
{
	const struct heap *heap = builder->heap;
	struct profile_process *process = builder->process;
	g_autofree uint32_t *thread_counts = table_alloc(heap->sites->len, sizeof(uint32_t));
	for (guint i = 0; i < heap->owners->len; i++) {
		const struct owner *owner = heap_owner(heap, i);
		if (owner->allocations)
			process->site_count += thread_counts[owner->site]++ == 0;
	}
	size_t inherited = heap->verdict ? heap->verdict->inherited_site_count : 0;
	process->sites = profile_alloc(builder->profile, process->site_count + inherited,
				       sizeof(*process->sites));
	struct profile_thread *threads = builder->threads;
	for (uint32_t id = 0, index = 0; id < heap->sites->len; id++) {
		builder->site_indexes[id] = thread_counts[id] ? index : NO_ID;
		if (!thread_counts[id])
			continue;
		const struct site_info *info = heap_site(heap, id)->info;
		process->sites[index++] = (struct profile_site){
			.allocator = info->allocator,
			.frames = info->frames,
			.depth = info->depth,
			.truncated = info->truncated,
			.watched = process_has_accesses(process) && !heap->info.selective,
			.threads = threads,
		};
		threads += thread_counts[id];
	}
}

static void add_owner(struct builder *builder, uint32_t index)
{
	const struct heap *heap = builder->heap;
	const struct owner *owner = heap_owner(heap, index);
	struct profile_site *site = &builder->process->sites[builder->site_indexes[owner->site]];
	struct totals totals = {
		.allocations = (int64_t)owner->allocations,
		.frees = (int64_t)(owner->allocations - owner->live_blocks),
		.bytes_allocated = (int64_t)owner->bytes_allocated,
		.peak_bytes = (int64_t)owner_bytes_at_peak(owner, heap->peak_number),
		.live_blocks = (int64_t)owner->live_blocks,
		.live_bytes = (int64_t)owner->live_bytes,
		.temporaries = (int64_t)owner->temporaries,
	};
	site->passed_on |= owner->passed_on;
	totals_add(&site->totals, &totals, 1);
	totals_add(&builder->process->totals, &totals, 1);
	builder->process->truncated_stacks += site->truncated ? totals.allocations : 0;

	const struct thread_info *info = model_thread(heap->model, owner->thread);
	struct profile_thread *thread = &site->threads[site->thread_count++];
	*thread = (struct profile_thread){ .tid = info->tid,
					   .name = info->name,
					   .allocations = totals.allocations,
					   .live = { totals.live_blocks, totals.live_bytes } };
	builder->owners[thread - builder->threads] = index;
	builder->thread_indexes[index] = (uint32_t)(thread - builder->threads);
}

static struct distribution summarize(const struct spread_sum *sum)
{
	return (struct distribution){ sum->min, spread_sum_median(sum), sum->max };
}

static void add_distributions(struct builder *builder)
{
	for (size_t i = 0; i < builder->process->site_count; i++) {
		struct profile_site *site = &builder->process->sites[i];
		const uint32_t *owners = builder->owners + (site->threads - builder->threads);
		struct spread_sum sizes = { 0 };
		struct spread_sum lifetimes = { 0 };
		for (size_t j = 0; j < site->thread_count; j++) {
			const struct owner *owner = heap_owner(builder->heap, owners[j]);
			spread_sum_add(&sizes, &owner->sizes, owner->allocations);
			spread_sum_add(&lifetimes, &owner->lifetimes,
				       owner->allocations - owner->live_blocks);
		}
		site->sizes = summarize(&sizes);
		site->lifetimes = summarize(&lifetimes);
	}
}

static void add_history(struct builder *builder)
{
	const struct heap *heap = builder->heap;
	struct profile_process *process = builder->process;
	for (size_t i = 0; i < process->site_count; i++) {
		struct profile_site *site = &process->sites[i];
		const uint32_t *owners = builder->owners + (site->threads - builder->threads);
		site->totals.growth =
			history_growth(&heap->history, heap->owners, owners, site->thread_count);
	}
	const GArray *closed = heap->history.samples;
	process->sample_count = closed->len + 1;
	process->timeline =
		profile_alloc(builder->profile, process->sample_count, sizeof(*process->timeline));
	for (guint i = 0; i < closed->len; i++)
		process->timeline[i] = g_array_index(closed, struct history_sample, i);
	process->timeline[closed->len] =
		(struct history_sample){ heap->end.time, (int64_t)heap->live_bytes,
					 (int64_t)heap->history.span_peak };
}

static void add_occupancy(struct builder *builder)
{
	const struct heap *heap = builder->heap;
	struct profile_process *process = builder->process;
	struct occupancy current = { 0 };
	const struct occupancy *occupancy = &heap->final_occupancy;
	if (heap->end.kind == END_RUNNING) {
		occupancy_measure(heap, &current);
		occupancy = &current;
	}
	process->occupied_pages = (int64_t)occupancy->occupied_pages;
	process->pinned_pages = (int64_t)occupancy->pinned_pages;
	for (struct map_cursor site = { 0 }; map_next(&occupancy->pinned_by_site, &site);)
		process->sites[builder->site_indexes[site.key]].totals.pinned_pages =
			(int64_t)site.value;
	occupancy_clear(&current);
}

static void add_verdict(struct builder *builder)
{
	struct verdict_builder verdict = { builder->profile, builder->process,
					   builder->heap,    builder->site_indexes,
					   builder->threads, builder->thread_indexes };
	builder->process->resident_bytes = (int64_t)builder->heap->resident_bytes;
	build_leaks(&verdict, builder->suppressor);
	build_holders(&verdict);
}

// The program's modules are searched for its own suppressions only if those could matter.
static void choose_suppressions(struct builder *builder)
{
	const struct heap *heap = builder->heap;
	bool has_fault = heap->misuses.found->len > 0;
	for (guint i = 0; heap->verdict && !has_fault && i < heap->verdict->group_count; i++)
		has_fault = heap->verdict->groups[i].kind != LEAK_REACHABLE;
	suppressor_set_program(builder->suppressor, builder->process->images,
			       has_fault ? builder->process->image_count : 0,
			       &builder->unread_suppressions);
}

static void add_misuses(struct builder *builder)
{
	const GArray *found = builder->heap->misuses.found;
	struct profile_process *process = builder->process;
	struct misuse *kept = profile_alloc(builder->profile, found->len, sizeof(*kept));
	FOR_EACH_ELEMENT (const struct misuse, misuse, found) {
		if (process->doubt && !misuse->fatal && !misuse_is_access(misuse))
			continue;
		if (suppressor_match_misuse(builder->suppressor, misuse))
			value_add(&process->suppressed_misuses, misuse->count, 1);
		else
			kept[process->misuse_count++] = *misuse;
	}
	process->misuses = kept;
}

static void add_notes(struct builder *builder)
{
	const struct heap *heap = builder->heap;
	struct profile_process *process = builder->process;
	g_autoptr(GPtrArray) notes = g_ptr_array_copy(heap->notes, NULL, NULL);
	evidence_describe(heap, notes);
	process->notes = profile_alloc(builder->profile, notes->len + 2, sizeof(char *));
	for (guint i = 0; i < notes->len; i++)
		process->notes[process->note_count++] = notes->pdata[i];
	// An empty list would claim that the report is complete.
	const char *missing = NULL;
	if (process->blind && !heap->blind && !process->doubt)
		missing = "no allocator function was found; name the program's own with "
			  "--allocator KIND=NAME, or trace a build that has its symbols";
	else if (process_lacks_check(process) && process->skips_leak_check)
		missing = "--no-leak-check skipped the check for leaks";
	else if (process_lacks_check(process) && !process->note_count)
		missing = "live blocks could not be checked for leaks";
	if (missing)
		process->notes[process->note_count++] = missing;
	if (builder->unread_suppressions)
		process->notes[process->note_count++] = catalog_intern(
			builder->profile->catalog, builder->unread_suppressions->message);
	g_clear_error(&builder->unread_suppressions);
}

static struct profile_process describe(const struct heap *heap)
{
	bool blind = heap_is_blind(heap);
	return (struct profile_process){
		.pid = heap->info.pid,
		.parent_pid = heap->info.parent_pid,
		.command = (const char *const *)heap->command->pdata,
		.origin = heap->info.origin,
		.mode = heap->info.mode,
		.start_time = heap->info.time,
		.end = heap->end,
		.peak_time = heap->peak_time,
		.blind = blind,
		.misses_accesses = heap->misses_accesses,
		.doubt = evidence_reason(heap),
		.skips_leak_check = heap->info.skips_leak_check,
		.crash = heap->crash,
		.selective = heap->info.selective,
		.uncounted = !heap->has_accesses,
		// Having seen nothing, a check has nothing to say.
		.checked = heap->verdict && !(blind && !heap->allocations),
		.unknown_frees = (int64_t)heap->unknown_frees,
		.failed_calls = (int64_t)heap->failed_calls,
		.images = (const void *)heap->images->data,
		.image_count = heap->images->len,
		.spans = heap->heat.spans ? (const void *)heap->heat.spans->data : NULL,
		.span_count = heap->heat.spans ? heap->heat.spans->len : 0,
		.allocators = (const void *)heap->hooked->data,
		.allocator_count = heap->hooked->len,
	};
}

static void build_process(struct profile *profile, const struct heap *heap,
			  struct suppressor *suppressor, struct profile_process *ret)
{
	g_autofree uint32_t *site_indexes = table_alloc(heap->sites->len, sizeof(uint32_t));
	g_autofree uint32_t *owners = table_alloc(heap->owners->len, sizeof(uint32_t));
	g_autofree uint32_t *thread_indexes = table_alloc(heap->owners->len, sizeof(uint32_t));
	struct builder builder = {
		.profile = profile,
		.process = ret,
		.heap = heap,
		.suppressor = suppressor,
		.site_indexes = site_indexes,
		.owners = owners,
		.threads = profile_alloc(profile, heap->owners->len, sizeof(struct profile_thread)),
		.thread_indexes = thread_indexes,
	};
	*ret = describe(heap);
	ret->profile = profile;
	list_sites(&builder);
	for (guint i = 0; i < heap->owners->len; i++) {
		if (heap_owner(heap, i)->allocations)
			add_owner(&builder, i);
	}
	add_distributions(&builder);
	add_history(&builder);
	add_occupancy(&builder);
	choose_suppressions(&builder);
	if (ret->checked)
		add_verdict(&builder);
	profile_add_memory(profile, heap, ret);
	ret->crash_site = heap->crash && heap->crash->allocation
				  ? site_indexes[heap->crash->allocation->id]
				  : NO_ID;
	add_misuses(&builder);
	build_accesses(profile, ret, heap, site_indexes);
	build_layout(profile, ret, heap, site_indexes);
	add_notes(&builder);
}

static void add_unused_suppressions(struct profile *profile, const struct suppressor *suppressor)
{
	bool checked = false;
	for (size_t i = 0; i < profile->process_count; i++)
		checked |= profile->processes[i].checked;
	g_autoptr(GArray) unused = suppressor_unused(suppressor, checked);
	struct suppression_origin *copy = profile_alloc(profile, unused->len, sizeof(*copy));
	for (guint i = 0; i < unused->len; i++)
		copy[i] = g_array_index(unused, struct suppression_origin, i);
	profile->unused_suppressions = copy;
	profile->unused_suppression_count = unused->len;
}

struct profile *profile_build(const struct model *model, const struct suppressions *suppressions)
{
	struct profile *profile = profile_new(model_catalog(model));
	profile->trace = *model_trace(model);
	profile->process_count = model_process_count(model);
	profile->processes =
		profile_alloc(profile, profile->process_count, sizeof(*profile->processes));
	struct suppressor *suppressor = suppressor_new(suppressions, profile->catalog);
	for (uint32_t i = 0; i < profile->process_count; i++)
		build_process(profile, model_heap(model, i), suppressor, &profile->processes[i]);
	add_unused_suppressions(profile, suppressor);
	suppressor_free(suppressor);
	return profile;
}
