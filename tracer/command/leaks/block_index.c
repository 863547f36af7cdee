// Sorts the blocks by dealing them out to their pages, and searches them from a guess.
#include "tracer/command/leaks/block_index.h"

#include <stdlib.h>

#include "tracer/base/order.h"
#include "tracer/base/table.h"

enum { ZONE_PAGES = 256, ZONE_SIZE = ZONE_PAGES * HEAP_PAGE_SIZE, NEIGHBOURS = 4 };

struct zone {
	uint64_t number;
	// How many blocks begin before each page, and before the zone's end.
	uint32_t firsts[ZONE_PAGES + 1];
};

struct block_walk {
	const struct heap *heap;
	const GArray *pooled;
	const GArray *others;
	struct map_cursor cursor;
	guint next_listed; // Of the pooled blocks, and then of the others.
};

static bool next_block(struct block_walk *walk, struct block_record *ret)
{
	if (blocks_next(&walk->heap->blocks, PACKED_ALLOCATED, &walk->cursor, ret))
		return true;
	guint next = walk->next_listed++;
	if (next == walk->pooled->len + walk->others->len)
		return false;
	*ret = next < walk->pooled->len
		       ? g_array_index(walk->pooled, struct block_record, next)
		       : g_array_index(walk->others, struct block_record, next - walk->pooled->len);
	return true;
}

static int compare_zones(const void *left, const void *right)
{
	return ORDER((*(struct zone *const *)left)->number, (*(struct zone *const *)right)->number);
}

// Until the blocks are linked, `outer` holds the order in which they were listed, outermost first.
static int compare_blocks(const void *left, const void *right)
{
	const struct indexed_block *a = left;
	const struct indexed_block *b = right;
	return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->outer, b->outer);
}

// Returns the page's entry in its zone's `firsts`, or NULL.
static uint32_t *first_on_page(const struct block_index *index, uint64_t address)
{
	const uint64_t *number = map_find(&index->zone_numbers, address / ZONE_SIZE);
	struct zone *zone = number ? index->zones->pdata[*number - 1] : NULL;
	return zone ? &zone->firsts[address / HEAP_PAGE_SIZE % ZONE_PAGES] : NULL;
}

static void count_block(struct block_index *index, uint64_t address)
{
	uint64_t *number = map_insert(&index->zone_numbers, address / ZONE_SIZE);
	if (!*number) {
		struct zone *zone = g_new0(struct zone, 1);
		zone->number = address / ZONE_SIZE;
		g_ptr_array_add(index->zones, zone);
		*number = index->zones->len;
	}
	first_on_page(index, address)[1]++;
}

// Each page's number of blocks is in the next page's entry. This puts there the place of its first
// block instead, which dealing the blocks out then advances to its proper value.
static void lay_out_pages(struct block_index *index)
{
	g_ptr_array_sort(index->zones, compare_zones);
	for (size_t i = 0; i < index->zones->len; i++) {
		struct zone *zone = index->zones->pdata[i];
		*map_insert(&index->zone_numbers, zone->number) = i + 1;
		for (size_t page = 0; page <= ZONE_PAGES; page++) {
			uint32_t count = zone->firsts[page];
			zone->firsts[page] = index->count;
			index->count += count;
		}
	}
}

static void sort_pages(struct block_index *index)
{
	for (size_t i = 0; i < index->zones->len; i++) {
		const struct zone *zone = index->zones->pdata[i];
		for (const uint32_t *first = zone->firsts; first < zone->firsts + ZONE_PAGES;
		     first++)
			qsort(index->blocks + first[0], first[1] - first[0], sizeof(*index->blocks),
			      compare_blocks);
	}
}

static uint64_t end_of(const struct indexed_block *block)
{
	return block->address + MAX(block->size, 1);
}

static void mark_granules(struct block_index *index, const struct indexed_block *block)
{
	uint64_t first = block->address / GRANULE_SIZE;
	uint64_t last = MIN((end_of(block) - 1) / GRANULE_SIZE, first + GRANULE_COUNT);
	for (uint64_t granule = first; granule <= last; granule++)
		index->granules[granule % GRANULE_COUNT / 8] |= 1U << granule % 8;
}

static void link_blocks(struct block_index *index)
{
	index->low = index->count ? index->blocks[0].address : 0;
	for (uint32_t i = 0; i < index->count; i++) {
		uint32_t outer = i ? i - 1 : NO_ID;
		while (outer != NO_ID && end_of(&index->blocks[outer]) <= index->blocks[i].address)
			outer = index->blocks[outer].outer;
		index->blocks[i].outer = outer;
		mark_granules(index, &index->blocks[i]);
		index->has_abutting_blocks |= index->blocks[i].state == BLOCK_LIVE &&
					      index->blocks[i].address + index->blocks[i].size ==
						      index->blocks[i + 1].address;
		index->bytes += index->blocks[i].size;
		index->high = MAX(index->high, end_of(&index->blocks[i]));
	}
}

// Dealing the blocks out to their pages leaves only short runs to sort.
void block_index_init(struct block_index *index, const struct heap *heap, const GArray *others)
{
	*index = (struct block_index){ .zones = g_ptr_array_new_with_free_func(g_free),
				       .granules = g_malloc0(GRANULE_COUNT / 8) };
	g_autoptr(GArray) pooled = g_array_new(FALSE, FALSE, sizeof(struct block_record));
	if (heap->pools)
		pools_list(heap->pools, pooled);
	struct block_record block;
	for (struct block_walk walk = { .heap = heap, .pooled = pooled, .others = others };
	     next_block(&walk, &block);)
		count_block(index, block.address);
	lay_out_pages(index);

	index->blocks = table_alloc((size_t)index->count + NEIGHBOURS, sizeof(*index->blocks));
	for (size_t i = 0; i < NEIGHBOURS; i++)
		index->blocks[index->count + i].address = UINT64_MAX;
	for (struct block_walk walk = { .heap = heap, .pooled = pooled, .others = others };
	     next_block(&walk, &block);) {
		uint32_t place = first_on_page(index, block.address)[1]++;
		index->blocks[place] = (struct indexed_block){ block.address, block.size, place,
							       block.owner, block.state };
	}
	sort_pages(index);
	link_blocks(index);
}

void block_index_clear(struct block_index *index)
{
	g_free(index->blocks);
	g_free(index->granules);
	g_ptr_array_unref(index->zones);
	map_clear(&index->zone_numbers);
}

bool block_index_uses_page(const struct block_index *index, uint64_t address)
{
	const uint32_t *first = first_on_page(index, address);
	return first && first[1] > first[0];
}

// Returns an index a little before where `address` would be if its page's blocks were evenly
// spread, as they mostly are. NO_ID outside the zones.
static uint32_t guess_place(const struct block_index *index, uint64_t address)
{
	const uint32_t *first = first_on_page(index, address);
	if (!first)
		return NO_ID;
	uint32_t place =
		first[0] + address % HEAP_PAGE_SIZE * (first[1] - first[0]) / HEAP_PAGE_SIZE;
	return MAX(place, 1) - 1;
}

// Returns how many blocks begin at or below `address`, searching outwards from `guess`.
static uint32_t count_up_to(const struct block_index *index, uint64_t address, uint32_t guess)
{
	// This takes no branch that is hard to predict.
	uint32_t near = 0;
	for (size_t i = 0; guess != NO_ID && i < NEIGHBOURS; i++)
		near += index->blocks[guess + i].address <= address;
	if (near > 0 && near < NEIGHBOURS)
		return guess + near;
	uint32_t low = 0;
	uint32_t high = index->count;
	for (uint32_t step = 1; guess >= low && guess < high; step *= 2) {
		if (index->blocks[guess].address <= address) {
			low = guess + 1;
			guess += step;
		} else {
			high = guess;
			guess -= step;
		}
	}
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (index->blocks[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// Each step runs over all the addresses, so that their cache misses overlap.
void block_index_find(const struct block_index *index, const uint64_t *addresses, size_t count,
		      uint32_t *ret)
{
	for (size_t i = 0; i < count; i++) {
		ret[i] = guess_place(index, addresses[i]);
		if (ret[i] != NO_ID) {
			__builtin_prefetch(&index->blocks[ret[i]]);
			__builtin_prefetch(&index->blocks[ret[i] + NEIGHBOURS - 1]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t below = count_up_to(index, addresses[i], ret[i]);
		uint32_t found = below ? below - 1 : NO_ID;
		while (found != NO_ID && (end_of(&index->blocks[found]) <= addresses[i] ||
					  index->blocks[found].state == BLOCK_FREED))
			found = index->blocks[found].outer;
		ret[i] = found;
	}
}
