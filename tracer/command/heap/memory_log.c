// Checks and copies the events that tell of RSS and of the accesses to mappings.
#include "tracer/command/heap/memory_log.h"

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"

void memory_log_clear(struct memory_log *log)
{
	g_free((void *)log->latest.groups);
	g_free((void *)log->mapped_pages.bytes);
}

// A bound on each figure keeps their sums from overflowing.
static bool is_sound(const struct heap *heap, const struct memory_usage *usage)
{
	bool sound = !usage->pinned_bytes || usage->pinning_site < heap->sites->len;
	for (size_t i = 0; i < usage->group_count; i++)
		sound &= usage->groups[i].site < heap->sites->len;
	for (enum rss_part part = 0; part < RSS_PART_COUNT; part++)
		sound &= usage->parts[part] < MAX_RSS;
	return sound;
}

bool memory_log_set_usage(struct heap *heap, const struct memory_usage *usage, GError **error)
{
	struct memory_log *log = &heap->memory;
	if (!is_sound(heap, usage))
		return fail(error, "a measure of RSS has an undefined site or an impossible size");
	if (usage->at_start) {
		log->has_start = true;
		memcpy(log->start_parts, usage->parts, sizeof(usage->parts));
		return true;
	}
	g_free((void *)log->latest.groups);
	log->has_latest = true;
	log->latest = *usage;
	log->latest.groups = g_memdup2(usage->groups, usage->group_count * sizeof(*usage->groups));
	log->allocations = heap->allocations;
	log->live_bytes = heap->live_bytes;
	return true;
}

void memory_log_set_pages(struct memory_log *log, struct page_rows pages)
{
	g_free((void *)log->mapped_pages.bytes);
	log->mapped_pages = pages;
	log->mapped_pages.bytes = g_memdup2(pages.bytes, pages.size);
}

const struct memory_usage *memory_log_current(const struct heap *heap)
{
	const struct memory_log *log = &heap->memory;
	bool is_current = log->has_latest && log->allocations == heap->allocations &&
			  log->live_bytes == heap->live_bytes;
	return is_current ? &log->latest : NULL;
}
