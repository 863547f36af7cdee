// Keeps the regions of the code cache that are valid in one process, as its mappings change.
#include "tracer/supervisor/process/regions.h"

#include <sys/mman.h>

#include "tracer/base/ranges.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/registry.h"
#include "tracer/supervisor/process/remapping.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/translate/dead_code.h"
#include "tracer/supervisor/translate/reuse.h"

struct regions {
	GPtrArray *fixed; // These are in order of address, and do not overlap.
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
	static const struct code_checks outside_modules;
	if (space->agent->checks_accesses)
		region->checks = image ? &registry_module(space, image->module)->checks->code
				       : &outside_modules;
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

// Returns the index of the first region that ends above `address`, or the number of regions.
static guint seek_fixed(const GPtrArray *fixed, uint64_t address)
{
	guint low = 0;
	for (guint high = fixed->len; low < high;) {
		guint middle = low + (high - low) / 2;
		if (((const struct region *)fixed->pdata[middle])->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// The kernel may have joined the mapping at `pc` to one that has a region already.
static struct range span_between_fixed(const GPtrArray *fixed, struct range span, uint64_t pc)
{
	guint next = seek_fixed(fixed, pc);
	if (next > 0)
		span.start = MAX(span.start, ((const struct region *)fixed->pdata[next - 1])->end);
	if (next < fixed->len)
		span.end = MIN(span.end, ((const struct region *)fixed->pdata[next])->start);
	return span;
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

static struct region *add_fixed(struct space *space, const struct translator *translator,
				struct range span, const struct image *image)
{
	struct region *region =
		image ? reuse_region(translator, registry_module(space, image->module)->id,
				     image->bias, span)
		      : NULL;
	if (!region) {
		region = new_region(space, span, false, image);
		if (!region)
			return NULL;
		if (image)
			reuse_offer(translator, region);
	}
	GPtrArray *fixed = space->agent->regions->fixed;
	g_ptr_array_insert(fixed, (int)seek_fixed(fixed, span.start), region);
	return region;
}

static struct region *add_region(struct space *space, const struct translator *translator,
				 uint64_t pc)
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
	return add_fixed(space, translator,
			 span_between_fixed(space->agent->regions->fixed, span, pc), image);
}

struct region *regions_find(struct space *space, const struct translator *translator, uint64_t pc)
{
	struct regions *regions = space->agent->regions;
	guint index = seek_fixed(regions->fixed, pc);
	if (index < regions->fixed->len && region_holds(regions->fixed->pdata[index], pc))
		return regions->fixed->pdata[index];
	struct region *region =
		g_hash_table_lookup(regions->changing, GSIZE_TO_POINTER(pc & -HEAP_PAGE_SIZE));
	if (!region && (region = add_region(space, translator, pc)))
		set_valid(space, region, true);
	return region;
}

// The protection does not matter here: a JIT compiler may have taken it away for a moment.
static size_t read_memory(void *space, uint64_t address, void *buffer, size_t size)
{
	return space_read(space, address, buffer, size);
}

uint64_t regions_live_code(struct space *space)
{
	uint64_t size = live_changing_code(space->agent->cache,
					   &(struct code_reader){ read_memory, space });
	FOR_EACH (const struct region *, region, space->agent->regions->fixed) {
		size += region->emitted;
	}
	return size;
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
	for (guint i = seek_fixed(regions->fixed, start);
	     i < regions->fixed->len &&
	     drop_if_within(space, regions->fixed->pdata[i], start, end);) {
		region_forget_bytes(regions->fixed->pdata[i]);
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

bool regions_remapped(struct space *space, uint64_t start, uint64_t end, int protection)
{
	struct regions *regions = space->agent->regions;
	end = (end + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE;
	bool was_fixed = drop(space, start, end);
	if (protection >= 0 && start < end)
		space_follow_protection(space, (struct range){ start, end }, protection);
	else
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
