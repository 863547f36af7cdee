// Keeps the regions of the code cache that are valid in one process, as its mappings change.
#include "tracer/supervisor/process/regions.h"

#include <sys/mman.h>

#include "tracer/base/ranges.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/remapping.h"
#include "tracer/supervisor/process/space.h"

struct regions {
	GPtrArray *fixed;
	GHashTable *changing; // By address.
	GByteArray *valid; // A bit for each region id, as the agent has it.
	GArray *rewritten; // Spans of modules' code that have been writable.
	GArray *code; // These ranges cover all executable mappings, and are as the agent has them.
};

struct regions *regions_create(const struct regions *parent)
{
	struct regions *regions = g_new(struct regions, 1);
	regions->fixed = g_ptr_array_new_with_free_func((GDestroyNotify)region_unref);
	regions->changing = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)region_unref);
	regions->valid = g_byte_array_new();
	regions->rewritten = parent ? g_array_copy(parent->rewritten)
				    : g_array_new(false, false, sizeof(struct range));
	regions->code = parent ? g_array_copy(parent->code) : ranges_new();
	if (!parent)
		return regions;
	FOR_EACH (struct region *, region, parent->fixed) {
		g_ptr_array_add(regions->fixed, region_ref(region));
	}
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, parent->changing);
	for (void *page, *region; g_hash_table_iter_next(&iterator, &page, &region);)
		g_hash_table_insert(regions->changing, page, region_ref(region));
	if (parent->valid->len)
		g_byte_array_append(regions->valid, parent->valid->data, parent->valid->len);
	return regions;
}

void regions_destroy(struct regions *regions)
{
	g_ptr_array_unref(regions->fixed);
	g_hash_table_unref(regions->changing);
	g_byte_array_unref(regions->valid);
	g_array_unref(regions->rewritten);
	g_array_unref(regions->code);
	g_free(regions);
}

static void set_valid(struct space *space, const struct region *region, bool valid)
{
	GByteArray *bits = space->agent->regions->valid;
	uint32_t index = region->id / 8, bit = 1U << region->id % 8;
	while (bits->len <= index)
		g_byte_array_append(bits, &(uint8_t){ 0 }, 1);
	bits->data[index] = valid ? bits->data[index] | bit : bits->data[index] & ~bit;
	space_write(space, AGENT_ADDRESS(space->agent, valid_regions) + index, &bits->data[index],
		    1);
}

void regions_publish_valid(struct space *space)
{
	const GByteArray *bits = space->agent->regions->valid;
	space_write(space, AGENT_ADDRESS(space->agent, valid_regions), bits->data, bits->len);
}

static struct region *new_region(struct space *space, struct range span, bool can_change,
				 const struct image *image)
{
	struct cache *cache = space->agent->cache;
	if (cache->region_count == MAX_REGIONS)
		return NULL;
	struct region *region =
		region_create(cache->region_count++, span.start, span.end, can_change);
	if (image) {
		region->module = image->module;
		region->module_id = registry_module(space, image->module)->id;
		region->bias = image->bias;
	}
	return region;
}

// Its copies check themselves, so a page's region serves again when the page comes back.
static struct region *add_changing(struct space *space, uint64_t page, const struct image *image)
{
	GHashTable *pages = space->agent->cache->changing_pages;
	struct region *region = g_hash_table_lookup(pages, GSIZE_TO_POINTER(page));
	if (!region || region->module != (image ? image->module : NULL) ||
	    (image && region->bias != image->bias)) {
		region = new_region(space, (struct range){ page, page + HEAP_PAGE_SIZE }, true,
				    image);
		if (!region)
			return NULL;
		g_hash_table_insert(pages, GSIZE_TO_POINTER(page), region);
	}
	g_hash_table_insert(space->agent->regions->changing, GSIZE_TO_POINTER(page),
			    region_ref(region));
	return region;
}

// Narrows *span to the code around `pc` that has never been writable. Returns false if there is
// none.
static bool narrow_to_fixed(const struct regions *regions, uint64_t pc, struct range *span)
{
	for (size_t i = 0; i < regions->rewritten->len; i++) {
		struct range other = g_array_index(regions->rewritten, struct range, i);
		if (other.end <= pc)
			span->start = MAX(span->start, other.end);
		else if (other.start > pc)
			span->end = MIN(span->end, other.start);
		else
			return false;
	}
	return true;
}

static struct region *add_region(struct space *space, uint64_t pc)
{
	space_find_code(space, pc);
	const struct mapping *mapping = maps_mapping_at(space->maps, pc);
	if (!mapping || !(mapping->protection & PROT_EXEC))
		return NULL;
	// The kernel's trampolines for uprobes work only where they are.
	if (g_str_has_prefix(mapping->name, "[uprobes"))
		return NULL;
	const struct image *image = maps_image_at(space->maps, pc);
	struct range span = { mapping->start, mapping->end };
	// A copy could not check code that is execute-only, but that cannot change unseen either.
	bool is_sealed = mapping->protection == PROT_EXEC && !mapping->shared;
	if (!is_sealed &&
	    (!image || !*mapping->name || mapping->shared || mapping->protection & PROT_WRITE ||
	     !narrow_to_fixed(space->agent->regions, pc, &span)))
		return add_changing(space, pc & -HEAP_PAGE_SIZE, image);
	struct region *region = new_region(space, span, false, image);
	if (region)
		g_ptr_array_add(space->agent->regions->fixed, region);
	return region;
}

struct region *regions_find(struct space *space, uint64_t pc)
{
	struct regions *regions = space->agent->regions;
	// New code lies mostly in the library that came last, or in the first few.
	for (size_t low = 0, high = regions->fixed->len; low < high--; low++) {
		if (region_holds(regions->fixed->pdata[low], pc))
			return regions->fixed->pdata[low];
		if (region_holds(regions->fixed->pdata[high], pc))
			return regions->fixed->pdata[high];
	}
	struct region *region =
		g_hash_table_lookup(regions->changing, GSIZE_TO_POINTER(pc & -HEAP_PAGE_SIZE));
	if (!region && (region = add_region(space, pc)))
		set_valid(space, region, true);
	return region;
}

static bool drop_if_within(struct space *space, const struct region *region, uint64_t start,
			   uint64_t end)
{
	if (region->start >= end || region->end <= start)
		return false;
	set_valid(space, region, false);
	space->agent->forget_jumps = true;
	return true;
}

// This goes through the pages of the range or the regions of the process, whichever are fewer.
static void drop_changing(struct space *space, uint64_t start, uint64_t end)
{
	GHashTable *changing = space->agent->regions->changing;
	if ((end - start) / HEAP_PAGE_SIZE < g_hash_table_size(changing)) {
		for (uint64_t page = start & -HEAP_PAGE_SIZE; page < MIN(end, USER_SPACE_END);
		     page += HEAP_PAGE_SIZE) {
			const struct region *region =
				g_hash_table_lookup(changing, GSIZE_TO_POINTER(page));
			if (region && drop_if_within(space, region, start, end))
				g_hash_table_remove(changing, GSIZE_TO_POINTER(page));
		}
		return;
	}
	GHashTableIter iterator;
	g_hash_table_iter_init(&iterator, changing);
	for (void *region; g_hash_table_iter_next(&iterator, NULL, &region);) {
		if (drop_if_within(space, region, start, end))
			g_hash_table_iter_remove(&iterator);
	}
}

// Returns whether fixed code was among it.
static bool drop(struct space *space, uint64_t start, uint64_t end)
{
	struct regions *regions = space->agent->regions;
	drop_changing(space, start, end);
	size_t count = regions->fixed->len;
	for (size_t i = count; i--;) {
		if (drop_if_within(space, regions->fixed->pdata[i], start, end))
			g_ptr_array_remove_index(regions->fixed, i);
	}
	return regions->fixed->len < count;
}

void regions_drop_all(struct space *space)
{
	drop(space, 0, UINT64_MAX);
	g_hash_table_remove_all(space->agent->cache->changing_pages);
	agent_set(space, jumps_ready, false);
}

void regions_unload(struct space *space, uint64_t start, uint64_t end)
{
	GArray *rewritten = space->agent->regions->rewritten;
	for (size_t i = rewritten->len; i--;) {
		if (g_array_index(rewritten, struct range, i).start - start < end - start)
			g_array_remove_index_fast(rewritten, i);
	}
	drop(space, start, end);
}

bool regions_remapped(struct space *space, uint64_t start, uint64_t end)
{
	struct regions *regions = space->agent->regions;
	end = (end + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE;
	bool was_fixed = drop(space, start, end);
	space_refresh_part(space, (struct range){ start, end });
	if (!maps_image_at(space->maps, start))
		return false;
	const struct mapping *mapping = maps_mapping_at(space->maps, start);
	if (mapping && mapping->protection & PROT_WRITE && was_fixed)
		g_array_append_vals(regions->rewritten, &(struct range){ start, end }, 1);
	return was_fixed;
}

static void join_closest(GArray *spans)
{
	struct range *span = (struct range *)(void *)spans->data;
	size_t best = 1;
	for (size_t i = 2; i < spans->len; i++) {
		if (span[i].start - span[i - 1].end < span[best].start - span[best - 1].end)
			best = i;
	}
	span[best - 1].end = span[best].end;
	g_array_remove_index(spans, best);
}

void regions_publish_code_within(struct space *space, struct range range)
{
	GArray *spans = space->agent->regions->code;
	size_t count;
	const struct mapping *mappings =
		maps_mappings_within(space->maps, range.start, range.end, &count);
	ranges_remove(spans, range);
	for (size_t i = 0; i <= count; i++) {
		if (spans->len > MAX_CODE_SPANS)
			join_closest(spans);
		if (i < count && mappings[i].protection & PROT_EXEC)
			ranges_insert(spans, (struct range){ mappings[i].start, mappings[i].end });
	}
	struct code_spans code = { .count = spans->len };
	for (size_t i = 0; i < spans->len; i++)
		code.spans[i] = g_array_index(spans, struct range, i);
	space_write(space, AGENT_ADDRESS(space->agent, code), &code, sizeof(code));
}

void regions_publish_code(struct space *space)
{
	regions_publish_code_within(space, (struct range){ 0, UINT64_MAX });
}
