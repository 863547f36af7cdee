// Keeps heat in stretches of adjacent pages, so that a large heap costs a word for each page.
#include "tracer/protocol/page_heat.h"

#include "tracer/base/for_each.h"
#include "tracer/base/map.h"
#include "tracer/base/order.h"

enum { STRETCH_PAGES = 64, STRETCH_SIZE = STRETCH_PAGES * HEAP_PAGE_SIZE };

struct stretch {
	uint64_t address;
	uint64_t heat[STRETCH_PAGES];
};

struct page_heat {
	GArray *stretches;
	struct map indexes; // From a stretch's address, plus one.
};

uint64_t span_length(uint64_t time)
{
	uint64_t length = FIRST_SPAN_NANOSECONDS;
	while (time / length >= MAX_SPANS)
		length *= 2;
	return length;
}

struct page_heat *page_heat_new(void)
{
	struct page_heat *heat = g_new0(struct page_heat, 1);
	heat->stretches = g_array_new(false, true, sizeof(struct stretch));
	return heat;
}

void page_heat_free(struct page_heat *heat)
{
	if (!heat)
		return;
	g_array_unref(heat->stretches);
	map_clear(&heat->indexes);
	g_free(heat);
}

void page_heat_add(struct page_heat *heat, uint64_t page, uint64_t amount)
{
	uint64_t address = page & -STRETCH_SIZE, *index = map_insert(&heat->indexes, address);
	if (!*index)
		*index = g_array_set_size(heat->stretches, heat->stretches->len + 1)->len;
	struct stretch *stretch = &g_array_index(heat->stretches, struct stretch, *index - 1);
	stretch->address = address;
	stretch->heat[page / HEAP_PAGE_SIZE % STRETCH_PAGES] += amount;
}

void page_heat_add_runs(struct page_heat *heat, const struct heat_run *runs, size_t count)
{
	for (const struct heat_run *run = runs; count--; run++) {
		for (uint32_t i = 0; i < run->count; i++)
			page_heat_add(heat, run->page + (uint64_t)i * HEAP_PAGE_SIZE,
				      run->heat / run->count + (i < run->heat % run->count));
	}
}

static int by_address(const void *left, const void *right)
{
	return ORDER((*(const struct stretch *const *)left)->address,
		     (*(const struct stretch *const *)right)->address);
}

// A page joins the run before it if their heat is within a factor of two.
static void add_to_runs(GArray *runs, uint64_t page, uint64_t heat)
{
	struct heat_run *last =
		runs->len ? &g_array_index(runs, struct heat_run, runs->len - 1) : NULL;
	if (last && last->page + (uint64_t)last->count * HEAP_PAGE_SIZE == page &&
	    last->count < MAX_HEAT_RUN && heat / 2 < last->heat / last->count &&
	    last->heat / last->count / 2 < heat) {
		last->count++;
		last->heat += heat;
	} else {
		g_array_append_vals(runs, &(struct heat_run){ page, heat, 1 }, 1);
	}
}

GArray *page_heat_runs(const struct page_heat *heat, const struct page_heat *before)
{
	static const struct stretch cold;
	g_autoptr(GPtrArray) ordered = g_ptr_array_sized_new(heat->stretches->len);
	for (guint i = 0; i < heat->stretches->len; i++)
		g_ptr_array_add(ordered, &g_array_index(heat->stretches, struct stretch, i));
	g_ptr_array_sort(ordered, by_address);
	GArray *runs = g_array_new(false, false, sizeof(struct heat_run));
	FOR_EACH (const struct stretch *, now, ordered) {
		const uint64_t *index = before ? map_find(&before->indexes, now->address) : NULL;
		const struct stretch *then =
			index ? &g_array_index(before->stretches, struct stretch, *index - 1)
			      : &cold;
		for (uint64_t page = 0; page < STRETCH_PAGES; page++) {
			if ((int64_t)(now->heat[page] - then->heat[page]) > 0)
				add_to_runs(runs, now->address + page * HEAP_PAGE_SIZE,
					    now->heat[page] - then->heat[page]);
		}
	}
	return runs;
}
