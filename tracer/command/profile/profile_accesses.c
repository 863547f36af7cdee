// Sums the latest access counts by page, by site and by instruction.
#include "tracer/command/profile/profile_accesses.h"

#include <stdlib.h>

#include "tracer/base/for_each.h"
#include "tracer/base/order.h"
#include "tracer/command/heap/cold.h"
#include "tracer/command/profile/site_index.h"
#include "tracer/protocol/page_rows.h"

struct access_builder {
	struct profile *profile;
	struct profile_process *process;
	const struct heap *heap;
	const uint32_t *site_indexes;
};

// This holds the accesses of one site of the profile to one page.
struct page_share {
	uint64_t page;
	uint64_t loads;
	uint64_t stores;
	uint32_t site;
	uint64_t discount;
};

static int by_accesses(const void *left, const void *right)
{
	const struct page_share *a = left;
	const struct page_share *b = right;
	int order = ORDER(b->loads + b->stores - b->discount, a->loads + a->stores - a->discount);
	return order ? order : ORDER(a->site, b->site);
}

// Fills `places` with the index of each page's first share, in the order of the pages. Returns the
// number of shares.
static size_t place_pages(const struct heap *heap, struct map *places)
{
	for (struct page_cursor cursor = { .rest = heap->page_accesses }; page_rows_next(&cursor);)
		++*map_insert(places, cursor.row.page / HEAP_PAGE_SIZE);
	for (size_t i = 0; i < heap->discount_count; i++)
		++*map_insert(places, heap->discounts[i].page / HEAP_PAGE_SIZE);
	g_autofree uint64_t *pages = g_new(uint64_t, places->count + 1);
	size_t count = 0, total = 0;
	for (struct map_cursor entry = { 0 }; map_next(places, &entry);)
		pages[count++] = entry.key;
	qsort(pages, count, sizeof(*pages), order_words);
	for (size_t i = 0; i < count; i++) {
		uint64_t *place = map_find(places, pages[i]);
		total += *place;
		*place = total - *place;
	}
	return total;
}

// Adds the accesses to the totals, and deals the rows and the discounts out to their pages. A busy
// heap has too many to sort.
static void deal_shares(const struct access_builder *builder, struct map *places,
			struct page_share *shares)
{
	const struct heap *heap = builder->heap;
	struct profile_process *process = builder->process;
	for (struct page_cursor cursor = { .rest = heap->page_accesses };
	     page_rows_next(&cursor);) {
		const struct page_accesses *row = &cursor.row;
		uint32_t site = site_index(heap, builder->site_indexes, row->site);
		shares[(*map_insert(places, row->page / HEAP_PAGE_SIZE))++] =
			(struct page_share){ row->page, row->counts.loads, row->counts.stores, site,
					     0 };
		if (!row->counts.loads && !row->counts.stores)
			continue;
		struct totals totals = { .loads = (int64_t)row->counts.loads,
					 .stores = (int64_t)row->counts.stores,
					 .bytes_loaded = (int64_t)row->counts.bytes_loaded,
					 .bytes_stored = (int64_t)row->counts.bytes_stored };
		totals_add(&process->totals, &totals, 1);
		if (site != NO_ID) {
			totals_add(&process->sites[site].totals, &totals, 1);
			process->sites[site].watched = true;
		}
	}
	for (size_t i = 0; i < heap->discount_count; i++) {
		const struct page_discount *row = &heap->discounts[i];
		shares[(*map_insert(places, row->page / HEAP_PAGE_SIZE))++] = (struct page_share){
			row->page, .site = site_index(heap, builder->site_indexes, row->site),
			.discount = row->discount
		};
	}
}

// Leaves one share for each site that accessed the page, and returns how many. `latest` has, for
// each site plus one, the share that it was last given.
static size_t merge_shares(struct page_share *shares, size_t count, struct page_share **latest)
{
	struct page_share *end = shares;
	for (size_t i = 0; i < count; i++) {
		struct page_share **same = &latest[(uint32_t)(shares[i].site + 1)];
		if (*same && *same >= shares) {
			(*same)->loads += shares[i].loads;
			(*same)->stores += shares[i].stores;
			(*same)->discount += shares[i].discount;
		} else if (shares[i].loads || shares[i].stores) {
			*same = end;
			*end++ = shares[i];
		}
	}
	return (size_t)(end - shares);
}

// The page's `sites` has room for the shares.
static void sum_page(struct profile_process *process, struct profile_page *page,
		     struct page_share *shares, size_t count)
{
	qsort(shares, count, sizeof(*shares), by_accesses);
	for (const struct page_share *share = shares; share < shares + count; share++) {
		value_add(&page->loads, (int64_t)share->loads, 1);
		value_add(&page->stores, (int64_t)share->stores, 1);
		value_add(&page->discount, (int64_t)share->discount, 1);
		value_add(&process->totals.discount, (int64_t)share->discount, 1);
		if (share->site == NO_ID)
			continue;
		page->sites[page->site_count++] = share->site;
		value_add(&process->sites[share->site].totals.discount, (int64_t)share->discount,
			  1);
	}
}

static void add_pages(const struct access_builder *builder)
{
	struct profile_process *process = builder->process;
	AUTO_MAP(places);
	size_t total = place_pages(builder->heap, &places);
	g_autofree struct page_share *shares = g_new0(struct page_share, total + 1);
	g_autofree struct page_share **latest =
		g_new0(struct page_share *, process->site_count + 1);
	deal_shares(builder, &places, shares);
	uint32_t *sites = profile_alloc(builder->profile, total, sizeof(*sites));
	process->pages = profile_alloc(builder->profile, places.count, sizeof(*process->pages));
	for (size_t first = 0, end; first < total; first = end) {
		end = *map_insert(&places, shares[first].page / HEAP_PAGE_SIZE);
		size_t count = merge_shares(shares + first, end - first, latest);
		if (!count)
			continue;
		struct profile_page *page = &process->pages[process->page_count++];
		*page = (struct profile_page){ .address = shares[first].page,
					       .sites = sites + first };
		sum_page(process, page, shares + first, count);
	}
}

static int busiest_first(const void *left, const void *right)
{
	const struct profile_accessor *a = left;
	const struct profile_accessor *b = right;
	return ORDER(HEAT(b), HEAT(a)) ?: ORDER(a->frame, b->frame);
}

static void add_accessors(const struct access_builder *builder)
{
	enum { ENTRIES_AHEAD = 16 };
	const GArray *entries = builder->heap->accessors;
	struct profile_process *process = builder->process;
	process->accessors =
		profile_alloc(builder->profile, entries->len, sizeof(*process->accessors));
	AUTO_MAP(indexes);
	FOR_EACH_ELEMENT (const struct accessor, entry, entries) {
		map_prefetch(&indexes,
			     entry[MIN(ENTRIES_AHEAD, entries->len - 1 - entry_index)].frame);
		if (!entry->loads && !entry->stores)
			continue;
		uint64_t *index = map_insert(&indexes, entry->frame);
		if (!*index)
			*index = ++process->accessor_count;
		struct profile_accessor *accessor = &process->accessors[*index - 1];
		accessor->frame = entry->frame;
		accessor->instruction = entry->instruction;
		value_add(&accessor->loads, (int64_t)entry->loads, 1);
		value_add(&accessor->stores, (int64_t)entry->stores, 1);
		value_add(&accessor->discount, (int64_t)entry->discount, 1);
	}
	qsort(process->accessors, process->accessor_count, sizeof(*process->accessors),
	      busiest_first);
}

// It follows add_pages(), which finds out which sites were watched.
static void add_cold_bytes(const struct access_builder *builder)
{
	const struct heap *heap = builder->heap;
	AUTO_MAP(current);
	if (heap->end.kind == END_RUNNING)
		cold_measure(heap, &current);
	const struct map *cold = heap->end.kind == END_RUNNING ? &current : &heap->final_cold_bytes;
	for (struct map_cursor entry = { 0 }; map_next(cold, &entry);) {
		uint32_t index = builder->site_indexes[entry.key];
		if (index == NO_ID || !builder->process->sites[index].watched)
			continue;
		builder->process->sites[index].totals.cold_bytes = (int64_t)entry.value;
		value_add(&builder->process->totals.cold_bytes, (int64_t)entry.value, 1);
	}
}

void build_accesses(struct profile *profile, struct profile_process *process,
		    const struct heap *heap, const uint32_t *site_indexes)
{
	const struct access_builder builder = { profile, process, heap, site_indexes };
	add_pages(&builder);
	add_cold_bytes(&builder);
	add_accessors(&builder);
}
