// Weighs the signs of unseen calls, and words them.
#include "tracer/command/heap/evidence.h"

#include "tracer/base/units.h"
#include "tracer/command/heap/heap.h"
#include "tracer/command/heap/runtime.h"

// An allocator may use twice the bytes that were ever asked of it, and these on top.
enum { OVERHEAD_PER_BLOCK = 128, OVERHEAD = 32 << 20, OVERHEAD_PER_THREAD = 8 << 20 };

static bool is_common_library(const struct catalog *catalog, uint32_t module)
{
	return runtime_is_system_module(catalog, module) ||
	       runtime_is_allocator_module(catalog, module);
}

static bool has_signs(const struct call_evidence *evidence)
{
	return evidence->unseen_allocations.count || evidence->unseen_frees.count ||
	       evidence->unexplained_bytes;
}

static void update_blindness(struct heap *heap)
{
	heap->blind = heap->evidence.has_blind_note || has_signs(&heap->evidence);
}

static void add_sign(struct heap *heap, struct sign *sign, const struct call *call)
{
	if (!sign->count++)
		sign->first = heap_site(heap, call->site)->info;
	update_blindness(heap);
}

void evidence_add_note(struct heap *heap, const struct note *note)
{
	heap->evidence.has_blind_note |= note->blind;
	heap->evidence.has_note_of_unseen_frees |= note->blind && note->misses_frees;
	update_blindness(heap);
}

// An allocator's own code may free what it has allocated by a private way.
static bool is_called_by_allocator(const struct heap *heap, const struct call *call)
{
	const struct catalog *catalog = model_catalog(heap->model);
	const struct site_info *site = heap_site(heap, call->site)->info;
	return site->depth && runtime_is_allocator_module(
				      catalog, catalog_frame(catalog, site->frames[0])->module);
}

void evidence_add_unknown_free(struct heap *heap, const struct call *call)
{
	if (heap->info.origin != ORIGIN_EXEC || is_called_by_allocator(heap, call))
		return;
	heap->evidence.last_unseen_pointer = call->pointer;
	add_sign(heap, &heap->evidence.unseen_allocations, call);
}

void evidence_withdraw_free(struct heap *heap, const struct call *call)
{
	struct call_evidence *evidence = &heap->evidence;
	if (evidence->last_unseen_pointer != call->pointer)
		return;
	evidence->last_unseen_pointer = 0;
	evidence->unseen_allocations.count--;
	update_blindness(heap);
}

// A block that was freed twice may be handed out twice.
void evidence_add_reuse(struct heap *heap, const struct call *call)
{
	if (!map_find(&heap->misuses.pointers, call->result))
		add_sign(heap, &heap->evidence.unseen_frees, call);
}

// Those that we know can be told to reserve and touch any amount.
static bool has_unknown_allocator(const struct heap *heap)
{
	const struct catalog *catalog = model_catalog(heap->model);
	for (guint i = 0; i < heap->hooked->len; i++) {
		const struct allocator_info *allocator =
			catalog_allocator(catalog, g_array_index(heap->hooked, uint32_t, i));
		if (g_str_equal(allocator->symbol, "malloc") &&
		    !is_common_library(catalog, allocator->module))
			return true;
	}
	return false;
}

void evidence_add_resident(struct heap *heap, uint64_t bytes)
{
	if (heap->info.origin != ORIGIN_EXEC || bytes <= OVERHEAD || !has_unknown_allocator(heap))
		return;
	struct map threads = { 0 };
	double explained = OVERHEAD + (double)heap->allocations * OVERHEAD_PER_BLOCK;
	for (guint i = 0; i < heap->owners->len; i++) {
		explained += 2 * (double)heap_owner(heap, i)->bytes_allocated;
		map_insert(&threads, heap_owner(heap, i)->thread);
	}
	if ((double)bytes > explained + (double)threads.count * OVERHEAD_PER_THREAD)
		heap->evidence.unexplained_bytes = bytes;
	map_clear(&threads);
	update_blindness(heap);
	evidence_judge_verdict(heap);
}

// Returns the module of the function that left the process's first sign, unless that is a common
// library.
static uint32_t suspect_module(const struct heap *heap)
{
	const struct call_evidence *evidence = &heap->evidence;
	const struct sign *sign = evidence->unseen_allocations.count ? &evidence->unseen_allocations
								     : &evidence->unseen_frees;
	if (!sign->count)
		return NO_ID;
	const struct catalog *catalog = model_catalog(heap->model);
	uint32_t module = catalog_allocator(catalog, sign->first->allocator)->module;
	return is_common_library(catalog, module) ? NO_ID : module;
}

static bool has_hooks_in(const struct heap *heap, uint32_t module)
{
	const struct catalog *catalog = model_catalog(heap->model);
	for (guint i = 0; i < heap->hooked->len; i++) {
		if (catalog_allocator(catalog, g_array_index(heap->hooked, uint32_t, i))->module ==
		    module)
			return true;
	}
	return false;
}

// Returns an earlier process in which one of the same allocators left a sign, or NULL.
static const struct heap *find_precedent(const struct heap *heap)
{
	const GPtrArray *precedents = heap->evidence.precedents;
	for (guint i = 0; i < precedents->len; i++) {
		uint32_t module = suspect_module(precedents->pdata[i]);
		if (module != NO_ID && has_hooks_in(heap, module))
			return precedents->pdata[i];
	}
	return NULL;
}

// Returns the evidence of the process, of its nearest forebear that has any, or of a precedent.
// Else NULL.
static const struct call_evidence *find_evidence(const struct heap *heap)
{
	const struct heap *each = heap;
	do {
		if (has_signs(&each->evidence) || each->evidence.has_note_of_unseen_frees)
			return &each->evidence;
	} while ((each = each->evidence.parent));
	const struct heap *precedent = find_precedent(heap);
	return precedent ? &precedent->evidence : NULL;
}

// If only allocations are unseen and the check knew so, it has taken their memory for roots.
static bool doubts_leaks(const struct heap *heap)
{
	const struct call_evidence *evidence = find_evidence(heap);
	return evidence && (evidence != &heap->evidence || evidence->unseen_frees.count ||
			    evidence->has_note_of_unseen_frees || evidence->unexplained_bytes);
}

static void demote_leaks(const struct heap *heap)
{
	const struct verdict *verdict = heap->verdict;
	if (!verdict || !doubts_leaks(heap))
		return;
	for (size_t i = 0; i < verdict->group_count; i++) {
		struct leak_group *group = (struct leak_group *)&verdict->groups[i];
		group->kind = MAX(group->kind, LEAK_POSSIBLE);
	}
}

void evidence_judge_verdict(struct heap *heap)
{
	demote_leaks(heap);
	if (suspect_module(heap) == NO_ID || find_precedent(heap))
		return;
	g_ptr_array_add(heap->evidence.precedents, heap);
	for (uint32_t i = 0; i < model_process_count(heap->model); i++)
		demote_leaks(model_heap(heap->model, i));
}

const char *evidence_reason(const struct heap *heap)
{
	const struct call_evidence *evidence = find_evidence(heap);
	if (!evidence)
		return NULL;
	if (evidence->unseen_allocations.count)
		return "blocks were freed that were not seen allocated";
	if (evidence->unseen_frees.count)
		return "blocks were reused that were not seen freed";
	return evidence->unexplained_bytes ? "the allocator holds far more than was seen allocated"
					   : "a function of the allocator is not hooked";
}

static void add_note(struct catalog *catalog, GPtrArray *notes, GString *text)
{
	g_string_append(text,
			" So the allocator has a function that is not hooked, or that was inlined. "
			"If it has a name, give it with --allocator KIND=NAME.");
	g_ptr_array_add(notes, (void *)catalog_intern(catalog, text->str));
	g_string_free(text, TRUE);
}

static void describe_sign(struct catalog *catalog, struct sign sign, const char *deed,
			  GPtrArray *notes)
{
	if (!sign.count)
		return;
	GString *text = g_string_new(NULL);
	g_string_printf(text, "%s %s %s; the first was %s", units_count((int64_t)sign.count).text,
			sign.count == 1 ? "call" : "calls", deed,
			catalog_allocator(catalog, sign.first->allocator)->name);
	if (sign.first->depth) {
		const struct frame_info *caller = catalog_symbolize(catalog, sign.first->frames[0]);
		catalog_append_name(catalog, caller, caller->locations,
				    g_string_append(text, " in "));
	}
	add_note(catalog, notes, g_string_append_c(text, '.'));
}

void evidence_describe(const struct heap *heap, GPtrArray *notes)
{
	const struct call_evidence *evidence = find_evidence(heap);
	struct catalog *catalog = model_catalog(heap->model);
	if (evidence && evidence != &heap->evidence) {
		g_ptr_array_add(
			notes,
			"Another process shows that the calls of its allocator are not all seen.");
	} else if (evidence) {
		describe_sign(catalog, evidence->unseen_allocations,
			      "freed a block that was not seen allocated", notes);
		describe_sign(catalog, evidence->unseen_frees,
			      "returned a block that was not seen freed", notes);
	}
	if (heap->evidence.unexplained_bytes) {
		GString *text = g_string_new(NULL);
		g_string_printf(
			text, "The allocator has %s resident, which the calls seen do not explain.",
			units_size((int64_t)heap->evidence.unexplained_bytes).text);
		add_note(catalog, notes, text);
	}
}
