// Sets the live blocks against the pages on which each site was accessed.
#include "tracer/command/heap/cold.h"

#include "tracer/base/table.h"
#include "tracer/command/heap/heap.h"
#include "tracer/protocol/page_rows.h"

// Two pairs of a page and a site share a key by a chance of one in 2^63.
static uint64_t pair_key(uint64_t page, uint32_t site)
{
	return (page / HEAP_PAGE_SIZE + site * UINT64_C(0x9e3779b97f4a7c15)) & INT64_MAX;
}

struct cold_count {
	struct map touched; // The keys of pair_key().
	uint64_t *pages; // How many of those each site has.
	uint64_t *bytes; // The cold ones of each site.
};

static void count_block(struct cold_count *count, const struct heap *heap,
			const struct block_record *block)
{
	uint32_t site = heap_owner(heap, block->owner)->site;
	uint64_t end = block->address + block->size;
	uint64_t unfound = count->pages[site];
	count->bytes[site] += block->size;
	for (uint64_t at = block->address, next; at < end && unfound; at = next) {
		next = MIN(end, (at | (HEAP_PAGE_SIZE - 1)) + 1);
		if (map_find(&count->touched, pair_key(at, site))) {
			count->bytes[site] -= next - at;
			unfound--;
		}
	}
}

static void count_pooled(struct cold_count *count, const struct heap *heap)
{
	g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(struct block_record));
	pools_list(heap->pools, records);
	for (guint i = 0; i < records->len; i++) {
		const struct block_record *block = &g_array_index(records, struct block_record, i);
		if (block->state == BLOCK_LIVE)
			count_block(count, heap, block);
	}
}

void cold_measure(const struct heap *heap, struct map *by_site)
{
	if (!heap->has_accesses)
		return;
	g_autofree uint64_t *pages = table_alloc(heap->sites->len, sizeof(uint64_t));
	g_autofree uint64_t *bytes = table_alloc(heap->sites->len, sizeof(uint64_t));
	struct cold_count count = { .pages = pages, .bytes = bytes };
	for (struct page_cursor cursor = { .rest = heap->page_accesses };
	     page_rows_next(&cursor);) {
		const struct page_accesses *row = &cursor.row;
		if (row->site == NO_ID || !(row->counts.loads | row->counts.stores))
			continue;
		uint32_t site = heap_site(heap, row->site)->info->id;
		map_insert(&count.touched, pair_key(row->page, site));
		pages[site]++;
	}
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE, &cursor, &block);)
		count_block(&count, heap, &block);
	if (heap->pools)
		count_pooled(&count, heap);
	for (uint32_t site = 0; site < heap->sites->len; site++) {
		if (bytes[site])
			*map_insert(by_site, site) = bytes[site];
	}
	map_clear(&count.touched);
}
