// Tells the agent where the heap from before an attach lies, so that its accesses are counted.
#include "tracer/supervisor/counters/old_heap.h"

#include <sys/mman.h>

#include "tracer/base/ranges.h"
#include "tracer/inspect/scanner.h"
#include "tracer/protocol/chunk_header.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/space.h"

enum { MAX_PAGES_SKIPPED = 1024 };

static bool uses_only_glibc(struct space *space)
{
	size_t count;
	const struct image *const *images = maps_images(space->maps, &count);
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		const struct survey *survey = &registry_module(space, images[i]->module)->survey;
		if (survey->defines_malloc && !survey->is_glibc)
			return false;
		found |= survey->is_glibc;
	}
	return found;
}

// The kernel merges neighbouring mappings, so one may hold several blocks and other things too.
static void add_glibc_spans(const struct space *space, const struct mapping *mapping, GArray *spans)
{
	for (uint64_t at = mapping->start, skipped = 0;
	     at < mapping->end && skipped < MAX_PAGES_SKIPPED;) {
		uint64_t header[3] = { 0 };
		space_read(space, at, header, sizeof(header));
		uint64_t size = glibc_mapping_size(at, header);
		if (size && size <= mapping->end - at)
			ranges_add(spans, at, at + size);
		else
			size = 0;
		skipped += !size;
		at += size ? size : HEAP_PAGE_SIZE;
	}
}

static bool holds_a_thread(const struct space *space, const struct mapping *mapping)
{
	FOR_EACH_THREAD (thread, space) {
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
	g_autoptr(GArray) spans = ranges_new();
	bool is_glibc = uses_only_glibc(space);
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	for (const struct mapping *mapping = mappings; mapping < mappings + count; mapping++) {
		bool is_anonymous = is_private_anonymous(mapping);
		if (mapping->protection != (PROT_READ | PROT_WRITE) || mapping->shared)
			continue;
		const struct image *image = maps_image_at(space->maps, mapping->start);
		if (is_anonymous && is_glibc)
			add_glibc_spans(space, mapping, spans);
		else if (is_break_heap(mapping) ||
			 (is_anonymous && !image && !holds_a_thread(space, mapping)))
			ranges_add(spans, mapping->start, mapping->end);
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
