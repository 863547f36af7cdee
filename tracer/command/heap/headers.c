// Finds a block from its header, and a header from its block.
#include "tracer/command/heap/headers.h"

#include "tracer/command/heap/runtime.h"

enum { STEP = 8, LARGEST_HEADER = 512 };

// An empty block lies at the very end of the one around it.
static bool is_inside(struct block_record block, struct block_record outer)
{
	uint64_t offset = block.address - outer.address;
	return block.state == BLOCK_LIVE && offset <= outer.size &&
	       block.size <= outer.size - offset;
}

static void search_table(struct heap *heap, struct block_record outer)
{
	g_autoptr(GArray) inside = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE, &cursor, &block);) {
		if (is_inside(block, outer))
			g_array_append_val(inside, block.address);
	}
	for (guint i = 0; i < inside->len; i++)
		heap_end_block(heap, g_array_index(inside, uint64_t, i));
}

void headers_end_inner_blocks(struct heap *heap, struct block_record outer)
{
	uint64_t end = outer.address + outer.size;
	size_t probes_left = heap->blocks.packed.count;
	for (uint64_t at = outer.address + STEP; at <= end; at += STEP) {
		if (!probes_left--) {
			search_table(heap, outer);
			return;
		}
		struct block_record block = blocks_find(&heap->blocks, at);
		if (is_inside(block, outer)) {
			heap_end_block(heap, at);
			at += MAX(block.size & -STEP, STEP) - STEP;
		}
	}
}

uint64_t headers_find_block(const struct heap *heap, const struct call *call)
{
	const struct catalog *catalog = model_catalog(heap->model);
	const struct site_state *site = heap_site(heap, call->site);
	const struct allocator_info *function = catalog_allocator(catalog, site->info->allocator);
	if (!g_str_has_prefix(function->symbol, "_Zd") ||
	    runtime_is_system_module(catalog, function->module) ||
	    runtime_is_allocator_module(catalog, function->module))
		return 0;
	for (uint64_t size = STEP; size <= MIN(LARGEST_HEADER, call->pointer); size += STEP) {
		struct block_record block = blocks_find(&heap->blocks, call->pointer - size);
		if (block.state != BLOCK_LIVE)
			continue;
		// A pointer into a block of new[] is past the count of elements, and is misuse.
		const struct site_state *origin =
			heap_site(heap, heap_owner(heap, block.owner)->site);
		const char *symbol = catalog_allocator(catalog, origin->info->allocator)->symbol;
		return size <= block.size && !g_str_has_prefix(symbol, "_Zn") ? block.address : 0;
	}
	return 0;
}
