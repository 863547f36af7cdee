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

static int by_page_then_site(const void *left, const void *right)
{
	const struct page_share *a = left;
	const struct page_share *b = right;
	return a->page != b->page ? ORDER(a->page, b->page) : ORDER(a->site, b->site);
}

static int by_accesses(const void *left, const void *right)
{
	const struct page_share *a = left;
	const struct page_share *b = right;
	int order = ORDER(b->loads + b->stores - b->discount, a->loads + a->stores - a->discount);
	return order ? order : ORDER(a->site, b->site);
}

// Adds the accesses to the totals, and returns one share for each page and site, in that order.
static GArray *collect_shares(const struct access_builder *builder)
{
	struct page_cursor cursor = { .rest = builder->heap->page_accesses };
	struct profile_process *process = builder->process;
	GArray *shares =
		g_array_sized_new(FALSE, FALSE, sizeof(struct page_share), cursor.rest.count);
	while (page_rows_next(&cursor)) {
		const struct page_accesses *entry = &cursor.row;
		struct page_share share = {
			entry->page, entry->counts.loads, entry->counts.stores,
			site_index(builder->heap, builder->site_indexes, entry->site), 0
		};
		if (!share.loads && !share.stores)
			continue;
		struct totals totals = { .loads = (int64_t)share.loads,
					 .stores = (int64_t)share.stores,
					 .bytes_loaded = (int64_t)entry->counts.bytes_loaded,
					 .bytes_stored = (int64_t)entry->counts.bytes_stored };
		totals_add(&process->totals, &totals, 1);
		if (share.site != NO_ID) {
			totals_add(&process->sites[share.site].totals, &totals, 1);
			process->sites[share.site].watched = true;
		}
		g_array_append_val(shares, share);
	}
	g_array_sort(shares, by_page_then_site);
	struct page_share *all = (void *)shares->data;
	guint count = 0;
	for (guint i = 0; i < shares->len; i++) {
		if (count && by_page_then_site(&all[count - 1], &all[i]) == 0) {
			all[count - 1].loads += all[i].loads;
			all[count - 1].stores += all[i].stores;
		} else {
			all[count++] = all[i];
		}
	}
	return g_array_set_size(shares, count);
}

static void add_discounts(const struct access_builder *builder, GArray *shares)
{
	struct profile_process *process = builder->process;
	for (size_t i = 0; i < builder->heap->discount_count; i++) {
		const struct page_discount *row = &builder->heap->discounts[i];
		struct page_share key = { row->page,
					  .site = site_index(builder->heap, builder->site_indexes,
							     row->site) };
		guint index;
		if (!g_array_binary_search(shares, &key, by_page_then_site, &index))
			continue;
		g_array_index(shares, struct page_share, index).discount += row->discount;
		value_add(&process->totals.discount, (int64_t)row->discount, 1);
		if (key.site != NO_ID)
			value_add(&process->sites[key.site].totals.discount, (int64_t)row->discount,
				  1);
	}
}

static void add_pages(const struct access_builder *builder)
{
	struct profile_process *process = builder->process;
	g_autoptr(GArray) collected = collect_shares(builder);
	add_discounts(builder, collected);
	struct page_share *shares = (void *)collected->data;
	uint32_t *sites = profile_alloc(builder->profile, collected->len, sizeof(*sites));
	process->pages = profile_alloc(builder->profile, collected->len, sizeof(*process->pages));
	for (guint first = 0, end = 0; first < collected->len; first = end) {
		while (end < collected->len && shares[end].page == shares[first].page)
			end++;
		qsort(shares + first, end - first, sizeof(*shares), by_accesses);
		struct profile_page *page = &process->pages[process->page_count++];
		*page = (struct profile_page){ .address = shares[first].page,
					       .sites = sites + first };
		for (guint i = first; i < end; i++) {
			value_add(&page->loads, (int64_t)shares[i].loads, 1);
			value_add(&page->stores, (int64_t)shares[i].stores, 1);
			value_add(&page->discount, (int64_t)shares[i].discount, 1);
			if (shares[i].site != NO_ID)
				page->sites[page->site_count++] = shares[i].site;
		}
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
	const GArray *entries = builder->heap->accessors;
	struct profile_process *process = builder->process;
	process->accessors =
		profile_alloc(builder->profile, entries->len, sizeof(*process->accessors));
	AUTO_MAP(indexes);
	FOR_EACH_ELEMENT (const struct accessor, entry, entries) {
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
