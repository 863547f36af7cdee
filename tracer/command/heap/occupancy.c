// Weighs the live bytes on each page, and finds the sites that pin nearly empty ones.
#include "tracer/command/heap/occupancy.h"

#include "tracer/command/heap/heap.h"

enum { NEARLY_EMPTY = HEAP_PAGE_SIZE / 8 };

// Fills `load` with the live bytes on each page where a block begins or ends; the end of a large
// block counts as full. Returns the number of pages in between.
static uint64_t weigh_pages(const struct blocks *blocks, struct map *load)
{
	uint64_t inner_pages = 0;
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(blocks, PACKED_ALLOCATED, &cursor, &block);) {
		uint64_t first = block.address / HEAP_PAGE_SIZE;
		uint64_t last = (block.address + MAX(block.size, 1) - 1) / HEAP_PAGE_SIZE;
		*map_insert(load, first) += block.size;
		if (last != first) {
			*map_insert(load, last) += block.size;
			inner_pages += last - first - 1;
		}
	}
	return inner_pages;
}

static void blame_sites(const struct heap *heap, const struct map *load, struct map *ret)
{
	struct map blamed = { 0 };
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE, &cursor, &block);) {
		const uint64_t *bytes = map_find(load, block.address / HEAP_PAGE_SIZE);
		if (*bytes > NEARLY_EMPTY)
			continue;
		// The position of a page's entry is a name for it that fits in 32 bits.
		uint32_t page = (uint32_t)(bytes - &load->slots[0].value);
		uint32_t site = heap_owner(heap, block.owner)->site;
		if ((*map_insert(&blamed, (uint64_t)site << 32 | page))++ == 0)
			++*map_insert(ret, site);
	}
	map_clear(&blamed);
}

void occupancy_measure(const struct heap *heap, struct occupancy *ret)
{
	struct map load = { 0 };
	*ret = (struct occupancy){ .occupied_pages = weigh_pages(&heap->blocks, &load) };
	ret->occupied_pages += load.count;
	for (struct map_cursor page = { 0 }; map_next(&load, &page);)
		ret->pinned_pages += page.value <= NEARLY_EMPTY;
	if (ret->pinned_pages)
		blame_sites(heap, &load, &ret->pinned_by_site);
	map_clear(&load);
}

void occupancy_clear(struct occupancy *occupancy)
{
	map_clear(&occupancy->pinned_by_site);
}
