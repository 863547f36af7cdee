// The life of a process's model, and every event but its calls.
#include "tracer/command/heap/heap.h"

#include <string.h>
#include <xxhash.h>

#include "tracer/base/error.h"
#include "tracer/command/heap/cold.h"
#include "tracer/protocol/page_rows.h"

static guint hash_site(const void *key)
{
	const struct site_info *site = key;
	return (guint)XXH3_64bits_withSeed(site->frames, site->depth * sizeof(*site->frames),
					   site->allocator);
}

static gboolean same_site(const void *left, const void *right)
{
	const struct site_info *a = left;
	const struct site_info *b = right;
	return a->allocator == b->allocator && a->depth == b->depth &&
	       a->truncated == b->truncated &&
	       (!a->depth || memcmp(a->frames, b->frames, a->depth * sizeof(*a->frames)) == 0);
}

struct heap *heap_new(const struct model *model, const GArray *observers,
		      const struct process_info *info)
{
	struct heap *heap = g_new(struct heap, 1);
	uint64_t start = MIN(info->time, INT64_MAX);
	*heap = (struct heap){
		.model = model,
		.observers = observers,
		.info = *info,
		.command = g_ptr_array_new(),
		.end.time = start,
		.images = g_array_new(FALSE, FALSE, sizeof(struct image_info)),
		.hooked = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.notes = g_ptr_array_new(),
		.sites = g_array_new(FALSE, FALSE, sizeof(struct site_state)),
		.site_infos = g_hash_table_new_full(hash_site, same_site, g_free, NULL),
		.owners = g_array_new(FALSE, FALSE, sizeof(struct owner)),
		.latest_blocks = g_array_new(FALSE, TRUE, sizeof(struct latest_block)),
		.peak_time = start,
		.accessors = g_array_new(FALSE, FALSE, sizeof(struct accessor)),
	};
	history_init(&heap->history, start);
	misuse_log_init(&heap->misuses);

	// The extra NUL ends a last argument that lacks its own.
	char *command = g_malloc0((size_t)info->command_size + 1);
	if (info->command_size)
		memcpy(command, info->command, info->command_size);
	heap->info.command = command;
	heap->info.time = start;
	for (size_t i = 0; i < info->command_size; i += strlen(command + i) + 1)
		g_ptr_array_add(heap->command, command + i);
	g_ptr_array_add(heap->command, NULL);
	return heap;
}

static void release_blocks(struct heap *heap)
{
	g_clear_pointer(&heap->pools, pools_free);
	g_clear_pointer(&heap->arenas, arenas_free);
	map_clear(&heap->chunks);
	map_clear(&heap->resizing);
	map_clear(&heap->overtaken);
}

void heap_free(struct heap *heap)
{
	release_blocks(heap);
	blocks_clear(&heap->blocks);
	inheritance_clear(&heap->inheritance);
	g_free((void *)heap->info.command);
	g_ptr_array_unref(heap->command);
	g_array_unref(heap->images);
	g_array_unref(heap->hooked);
	g_ptr_array_unref(heap->notes);
	g_array_unref(heap->sites);
	g_hash_table_unref(heap->site_infos);
	for (guint i = 0; i < heap->owners->len; i++) {
		spread_clear(&heap_owner(heap, i)->sizes);
		spread_clear(&heap_owner(heap, i)->lifetimes);
	}
	g_array_unref(heap->owners);
	g_array_unref(heap->latest_blocks);
	map_clear(&heap->latest_indexes);
	map_clear(&heap->final_cold_bytes);
	map_clear(&heap->owner_indexes);
	history_clear(&heap->history);
	misuse_log_clear(&heap->misuses);
	occupancy_clear(&heap->final_occupancy);
	g_free((void *)heap->page_accesses.bytes);
	g_array_unref(heap->accessors);
	memory_log_clear(&heap->memory);
	layout_log_clear(&heap->layout);
	heat_log_clear(&heap->heat);
	g_free(heap->discounts);
	g_free(heap->crash);
	g_clear_pointer(&heap->verdict, verdict_free);
	g_free(heap);
}

void heap_advance(struct heap *heap, uint64_t time)
{
	if (heap->end.kind != END_RUNNING)
		return;
	heap->end.time = MAX(heap->end.time, time);
	history_advance(&heap->history, time, heap->live_bytes, heap->owners);
}

bool heap_is_blind(const struct heap *heap)
{
	for (guint i = 0; i < heap->hooked->len; i++) {
		const struct allocator_info *allocator = catalog_allocator(
			model_catalog(heap->model), g_array_index(heap->hooked, uint32_t, i));
		if (allocator->kind != KIND_FREE)
			return heap->blind || evidence_reason(heap);
	}
	return true;
}

static bool check_id(uint32_t id, uint32_t count, const char *what, GError **error)
{
	return id < count || fail(error, "%s %u is not defined", what, id);
}

static bool add_image(struct heap *heap, const struct image_info *image, GError **error)
{
	if (!check_id(image->module, catalog_module_count(model_catalog(heap->model)), "module",
		      error))
		return false;
	// A plugin that is loaded over and over is kept once for each address.
	for (guint i = 0; i < heap->images->len; i++) {
		const struct image_info *old = &g_array_index(heap->images, struct image_info, i);
		if (old->module == image->module && old->start == image->start) {
			g_array_remove_index(heap->images, i);
			break;
		}
	}
	g_array_append_vals(heap->images, image, 1);
	return true;
}

static bool add_hooked(struct heap *heap, uint32_t allocator, GError **error)
{
	if (!check_id(allocator, catalog_allocator_count(model_catalog(heap->model)), "allocator",
		      error))
		return false;
	for (guint i = 0; i < heap->hooked->len; i++) {
		if (g_array_index(heap->hooked, uint32_t, i) == allocator)
			return true;
	}
	g_array_append_val(heap->hooked, allocator);
	return true;
}

static const struct site_info *intern_site(struct heap *heap, const struct site_info *site)
{
	struct site_info *info = g_hash_table_lookup(heap->site_infos, site);
	if (info)
		return info;
	size_t stack_size = site->depth * sizeof(*site->frames);
	info = g_malloc(sizeof(*info) + stack_size);
	*info = *site;
	info->frames = stack_size ? memcpy(info + 1, site->frames, stack_size) : NULL;
	g_hash_table_add(heap->site_infos, info);
	return info;
}

static bool add_site(struct heap *heap, const struct site_info *info, GError **error)
{
	const struct catalog *catalog = model_catalog(heap->model);
	if (info->id != heap->sites->len)
		return fail(error, "site %u is out of sequence", info->id);
	if (!check_id(info->allocator, catalog_allocator_count(catalog), "allocator", error))
		return false;
	uint32_t frame_count = catalog_frame_count(catalog);
	for (uint32_t i = 0; i < info->depth; i++) {
		if (!check_id(info->frames[i], frame_count, "frame", error))
			return false;
	}
	const struct allocator_info *allocator = catalog_allocator(catalog, info->allocator);
	struct site_state site = { .info = intern_site(heap, info),
				   .last_thread = NO_ID,
				   .kind = allocator->kind,
				   .family = allocator->family };
	g_array_append_val(heap->sites, site);
	return true;
}

static bool set_accesses(struct heap *heap, const struct accesses *accesses, GError **error)
{
	for (struct page_cursor cursor = { .rest = accesses->pages }; page_rows_next(&cursor);) {
		uint32_t site = cursor.row.site;
		if (site != NO_ID && !check_id(site, heap->sites->len, "site", error))
			return false;
	}
	uint32_t frame_count = catalog_frame_count(model_catalog(heap->model));
	for (size_t i = 0; i < accesses->accessor_count; i++) {
		if (!check_id(accesses->accessors[i].frame, frame_count, "frame", error))
			return false;
	}
	for (size_t i = 0; i < accesses->discount_count; i++) {
		uint32_t site = accesses->discounts[i].site;
		if (site != NO_ID && !check_id(site, heap->sites->len, "site", error))
			return false;
	}
	g_free(heap->discounts);
	heap->discount_count = accesses->discount_count;
	heap->discounts =
		g_memdup2(accesses->discounts, heap->discount_count * sizeof(*heap->discounts));
	heap->has_accesses = true;
	memory_log_set_pages(&heap->memory, accesses->mapped_pages);
	g_free((void *)heap->page_accesses.bytes);
	heap->page_accesses = accesses->pages;
	heap->page_accesses.bytes = g_memdup2(accesses->pages.bytes, accesses->pages.size);
	g_array_append_vals(g_array_set_size(heap->accessors, 0), accesses->accessors,
			    (guint)accesses->accessor_count);
	return true;
}

static bool set_verdict(struct heap *heap, const struct verdict *verdict, GError **error)
{
	struct verdict *copy = verdict_copy(heap, verdict, error);
	if (!copy)
		return false;
	g_clear_pointer(&heap->verdict, verdict_free);
	heap->verdict = copy;
	heap->resident_bytes = verdict->resident_heap_bytes;
	evidence_judge_verdict(heap);
	return true;
}

static void add_note(struct heap *heap, const struct note *note)
{
	const char *text = catalog_intern_or_empty(model_catalog(heap->model), note->text);
	if (!g_ptr_array_find(heap->notes, text, NULL))
		g_ptr_array_add(heap->notes, (void *)text);
	evidence_add_note(heap, note);
	heap->misses_accesses |= note->misses_accesses;
	if (note->voids_verdict)
		g_clear_pointer(&heap->verdict, verdict_free);
}

static bool finish(struct heap *heap, const struct process_end *end, GError **error)
{
	if (!check_id(end->kind, END_DETACHED + 1, "kind of ending", error))
		return false;
	if (heap->end.kind != END_RUNNING)
		return true;
	heap_advance(heap, end->time);
	heap->end.kind = end->kind;
	heap->end.code = end->code;
	if (end->kind != END_RUNNING) {
		occupancy_measure(heap, &heap->final_occupancy);
		cold_measure(heap, &heap->final_cold_bytes);
		release_blocks(heap);
		inheritance_end(heap);
	}
	return true;
}

bool heap_consume(struct heap *heap, const struct event *event, GError **error)
{
	switch (event->type) {
	case EVENT_IMAGE:
		return add_image(heap, &event->image, error);
	case EVENT_HOOKED:
		return add_hooked(heap, event->hooked, error);
	case EVENT_SITE:
		return add_site(heap, &event->site, error);
	case EVENT_CALLS:
		return heap_apply_calls(heap, &event->calls, error);
	case EVENT_ACCESSES:
		return set_accesses(heap, &event->accesses, error);
	case EVENT_VERDICT:
		return set_verdict(heap, &event->verdict, error);
	case EVENT_NOTE:
		add_note(heap, &event->note);
		return true;
	case EVENT_MEMORY:
		evidence_add_resident(heap, event->memory.heap_bytes);
		return memory_log_set_usage(heap, &event->memory, error);
	case EVENT_LAYOUT:
		return layout_log_set(heap, &event->layout, error);
	case EVENT_HEAT:
		heat_log_add(&heap->heat, &event->heat);
		return true;
	case EVENT_BAD_ACCESS:
		return misuse_add_access(heap, &event->bad_access, error);
	case EVENT_CRASH:
		return crash_record(heap, &event->crash, error);
	case EVENT_END:
		return finish(heap, &event->end, error);
	default:
		return fail(error, "event type %u is not defined", event->type);
	}
}
