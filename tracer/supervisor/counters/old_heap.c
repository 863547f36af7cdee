#include "tracer/supervisor/counters/old_heap.h"

#include <sys/mman.h>

#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"

// How glibc's malloc marks what it maps: arenas by their alignment, big blocks by a header.
enum { ARENA_SIZE = 64 << 20, CHUNK_FLAGS = 7, CHUNK_IS_MAPPED = 2, MAX_PAGES_SKIPPED = 1024 };

static bool uses_only_glibc(struct space *space)
{
	size_t count;
	const struct image *const *images = layout_images(space->layout, &count);
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		const struct survey *survey = &registry_module(space, images[i]->module)->survey;
		if (survey->defines_malloc && !survey->is_glibc)
			return false;
		found |= survey->is_glibc;
	}
	return found;
}

static void add_span(GArray *spans, uint64_t start, uint64_t end)
{
	struct range *last =
		spans->len ? &g_array_index(spans, struct range, spans->len - 1) : NULL;
	if (last && last->end == start)
		last->end = end;
	else
		g_array_append_vals(spans, &(struct range){ start, end }, 1);
}

// The kernel merges neighbouring mappings, so one may hold several blocks and other things too.
static void add_glibc_spans(const struct space *space, const struct mapping *mapping, GArray *spans)
{
	for (uint64_t at = mapping->start, skipped = 0;
	     at < mapping->end && skipped < MAX_PAGES_SKIPPED;) {
		uint64_t header[3] = { 0 }, size = 0;
		space_read(space, at, header, sizeof(header));
		if (!header[0] && header[1] % HEAP_PAGE_SIZE == CHUNK_IS_MAPPED)
			size = header[1] & ~(uint64_t)CHUNK_FLAGS;
		else if (at % ARENA_SIZE == 0 && header[0] && header[2] % HEAP_PAGE_SIZE == 0 &&
			 header[2] <= ARENA_SIZE)
			size = header[2];
		if (size && size <= mapping->end - at)
			add_span(spans, at, at + size);
		else
			size = 0;
		skipped += !size;
		at += size ? size : HEAP_PAGE_SIZE;
	}
}

static bool holds_a_thread(const struct space *space, const struct mapping *mapping)
{
	FOR_EACH_THREAD(thread, space)
	{
		uint64_t size = mapping->end - mapping->start;
		if (thread->regs.rsp - mapping->start < size)
			return true;
	}
	return false;
}

void mark_old_heap(struct space *space)
{
	const struct tracing_options *options = space->supervisor->options;
	// Nothing is known of the old blocks' stacks or sizes, so they match no filter.
	if (!space->agent->counts_accesses || options->watch_patterns->len || options->min_size)
		return;
	g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct range));
	bool is_glibc = uses_only_glibc(space);
	size_t count;
	const struct mapping *mappings = layout_mappings(space->layout, &count);
	for (const struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
		bool is_anonymous = !*mapping->name || g_str_has_prefix(mapping->name, "[anon:");
		if (mapping->protection != (PROT_READ | PROT_WRITE) || mapping->shared)
			continue;
		const struct image *image = layout_image_at(space->layout, mapping->start);
		if (is_anonymous && is_glibc)
			add_glibc_spans(space, mapping, spans);
		else if (g_str_equal(mapping->name, "[heap]") ||
			 (is_anonymous && !image && !holds_a_thread(space, mapping)))
			add_span(spans, mapping->start, mapping->end);
	}
	if (spans->len > MAX_OLD_HEAP_SPANS)
		space_note(space, false,
			   "The heap from before the attach has too many parts; accesses to some "
			   "are not counted.");
	uint32_t kept = MIN(spans->len, MAX_OLD_HEAP_SPANS);
	space_write(space, AGENT_ADDRESS(space->agent, old_heap), spans->data,
		    kept * sizeof(struct range));
	agent_set(space, old_heap_count, kept);
}
