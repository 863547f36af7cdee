// Lays the model's blocks over the resident pages, and asks the allocator about older ones.
#include "tracer/command/memory/heap_pages.h"

#include <sys/mman.h>

#include "tracer/allocators/internals/main_arena.h"
#include "tracer/base/for_each.h"
#include "tracer/base/ranges.h"
#include "tracer/command/memory/free_chunks.h"
#include "tracer/protocol/chunk_header.h"

// Each probe for a heap's header is a system call.
enum { MAX_PROBES = 1 << 18 };
enum { WORTH_EXPLAINING = 1 << 20, IDLE_ARENA_BYTES = 256 << 10 };

// A forked process has its parent's memory, and blocks there that its own model lacks.
void claim_allocator_memory(struct resident_pages *pages, const struct target *target)
{
	const struct snapshot *snapshot = target->snapshot;
	bool saw_all = !target->heap->blind && target->heap->info.origin != ORIGIN_FORK;
	for (size_t i = 0; i < snapshot->allocator_memory_count; i++)
		resident_pages_claim(pages, snapshot->allocator_memory[i],
				     saw_all ? PAGE_HEAP : PAGE_OLDER_HEAP);
}

// Returns an empty range if glibc's allocator has not been used.
static struct range find_main_arena(const struct target *target)
{
	const struct snapshot *snapshot = target->snapshot;
	g_autoptr(GArray) found = ranges_new();
	for (size_t i = 0; i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		const struct loaded_image *image = target_image_at(target, mapping->start);
		if (image && image->allocator == &glibc_description && mapping->inode &&
		    mapping->protection & PROT_WRITE)
			add_main_arena(target->scanner,
				       (struct range){ mapping->start, mapping->end }, found);
	}
	return found->len ? range_at(found, 0) : (struct range){ 0 };
}

// Only resident pages are read, since reading another would map it.
static void claim_glibc_heaps(struct resident_pages *pages, const struct target *target,
			      struct range range, size_t *probes)
{
	for (struct page_walk walk = { .rest = range };
	     *probes < MAX_PROBES && resident_pages_next(pages, &walk);) {
		uint64_t words[3], start = walk.part.start;
		if (walk.page->use != PAGE_UNKNOWN)
			continue;
		++*probes;
		if (!scanner_read(target->scanner, start, words, sizeof(words)))
			return;
		uint64_t size = glibc_mapping_size(start, words);
		if (size <= range.end - start)
			resident_pages_claim(pages, (struct range){ start, start + size },
					     PAGE_OLDER_HEAP);
	}
}

// A thread's cache holds chunks of any arena, so the lists do not show all that is free. On the
// pages whose blocks we saw, the model is the better judge.
static void subtract_chunk(struct range chunk, void *pages)
{
	for (struct page_walk walk = { .rest = chunk }; resident_pages_next(pages, &walk);) {
		uint64_t size = walk.part.end - walk.part.start, live = walk.page->live_bytes;
		if (walk.page->use == PAGE_OLDER_HEAP)
			walk.page->live_bytes = live - MIN(live, size);
	}
}

static void fill_older_pages(struct resident_pages *pages)
{
	FOR_EACH (struct resident_page *, table, pages->tables) {
		for (size_t k = 0; k < PAGES_PER_TABLE; k++) {
			if (table[k].use == PAGE_OLDER_HEAP)
				table[k].live_bytes = HEAP_PAGE_SIZE;
		}
	}
}

// Memory from before we came counts as live, but for what glibc lists as free. Other allocators do
// not mark their memory, so under them all that is anonymous and unexplained is taken for heap.
static void claim_unseen_heap(struct resident_pages *pages, const struct target *target)
{
	const struct heap *heap = target->heap;
	bool is_glibc = target->allocator == &glibc_description;
	bool has_older = heap->info.origin != ORIGIN_EXEC;
	bool saw_all = !has_older && !heap_is_blind(heap);
	size_t probes = 0;
	for (size_t i = 0; i < target->snapshot->mapping_count; i++) {
		const struct mapping *mapping = &target->snapshot->mappings[i];
		struct range range = { mapping->start, mapping->end };
		if (is_break_heap(mapping))
			resident_pages_claim(pages, range, saw_all ? PAGE_HEAP : PAGE_OLDER_HEAP);
		else if (has_older && is_private_anonymous(mapping) && is_glibc)
			claim_glibc_heaps(pages, target, range, &probes);
		else if (has_older && is_private_anonymous(mapping) && heap->hooked->len)
			resident_pages_claim(pages, range, PAGE_OLDER_HEAP);
	}
	if (saw_all)
		return;
	fill_older_pages(pages);
	struct range main_arena = is_glibc ? find_main_arena(target) : (struct range){ 0 };
	if (main_arena.end)
		each_free_chunk(target->scanner, main_arena, subtract_chunk, pages);
}

// Returns how many of the block's bytes are resident.
static uint64_t add_block(struct resident_pages *pages, struct block_record block)
{
	uint64_t resident = 0;
	for (struct page_walk walk = { .rest = { block.address, block.address + block.size } };
	     resident_pages_next(pages, &walk);) {
		uint64_t size = walk.part.end - walk.part.start;
		resident += size;
		if (walk.page->use != PAGE_OLDER_HEAP)
			walk.page->live_bytes = MIN(walk.page->live_bytes + size, HEAP_PAGE_SIZE);
	}
	return resident;
}

// A pool that lies in a block is live already, and so is one that lies in another pool.
static uint64_t add_pool_blocks(struct resident_pages *pages, const struct pools *pools)
{
	g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct block_record));
	pools_list(pools, records);
	uint64_t resident = 0, covered = 0;
	for (guint i = 0; i < records->len; i++) {
		struct block_record block = g_array_index(records, struct block_record, i);
		const struct resident_page *page = resident_page_at(pages, block.address);
		if (block.state == BLOCK_FREED || block.address < covered ||
		    (page && page->use == PAGE_HEAP))
			continue;
		resident += add_block(pages, block);
		covered = block.address + block.size;
	}
	return resident;
}

uint64_t add_live_bytes(struct resident_pages *pages, const struct target *target)
{
	const struct heap *heap = target->heap;
	claim_unseen_heap(pages, target);
	uint64_t seen = 0;
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_ALLOCATED, &cursor, &block);)
		seen += add_block(pages, block);
	return seen + (heap->pools ? add_pool_blocks(pages, heap->pools) : 0);
}

static bool is_heap(const struct resident_page *page)
{
	return page->use == PAGE_HEAP || page->use == PAGE_OLDER_HEAP;
}

static uint64_t free_bytes_in(const struct resident_pages *pages, struct range range)
{
	uint64_t bytes = 0;
	for (struct page_walk walk = { .rest = range }; resident_pages_next(pages, &walk);)
		bytes += is_heap(walk.page) ? HEAP_PAGE_SIZE - walk.page->live_bytes : 0;
	return bytes;
}

// The heap of a thread's arena is aligned to its greatest size, and begins with the arena's
// address.
static void count_idle_arenas(const struct resident_pages *pages, const struct target *target,
			      struct memory_usage *usage)
{
	struct map free_by_arena = { 0 };
	for (struct map_cursor table = { 0 }; map_next(&pages->table_numbers, &table);) {
		uint64_t words[3], start = table.key * TABLE_SPAN;
		const struct resident_page *page = resident_page_at(pages, start);
		if (start % ARENA_HEAP_SIZE == 0 && page && is_heap(page) &&
		    scanner_read(target->scanner, start, words, sizeof(words)) && words[0])
			*map_insert(&free_by_arena, words[0]) += free_bytes_in(
				pages,
				(struct range){ start, start + glibc_mapping_size(start, words) });
	}
	for (struct map_cursor arena = { 0 }; map_next(&free_by_arena, &arena);) {
		usage->thread_arenas += arena.value >= IDLE_ARENA_BYTES;
		usage->thread_arena_free_bytes += arena.value;
	}
	map_clear(&free_by_arena);
}

// Returns the bytes of the empty pages just below a block, and takes them so that no other block is
// blamed for them too.
static uint64_t take_pages_below(struct resident_pages *pages, uint64_t address)
{
	uint64_t bytes = 0;
	for (struct resident_page *page;
	     (page = resident_page_at(pages, address - HEAP_PAGE_SIZE - bytes)) && is_heap(page) &&
	     !page->live_bytes;
	     bytes += HEAP_PAGE_SIZE)
		page->use = PAGE_OTHER;
	return bytes;
}

// glibc shrinks a heap only from its top, so a block keeps the free pages below it.
static void find_pinning_site(struct resident_pages *pages, const struct target *target,
			      struct memory_usage *usage)
{
	const struct heap *heap = target->heap;
	struct map pinned = { 0 };
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE, &cursor, &block);) {
		uint64_t bytes = take_pages_below(pages, block.address);
		if (bytes)
			*map_insert(&pinned, heap_owner(heap, block.owner)->site) += bytes;
	}
	for (struct map_cursor site = { 0 }; map_next(&pinned, &site);) {
		if (site.value > usage->pinned_bytes) {
			usage->pinned_bytes = site.value;
			usage->pinning_site = site.key;
		}
	}
	map_clear(&pinned);
}

void explain_free_memory(struct resident_pages *pages, const struct target *target,
			 struct memory_usage *usage)
{
	if (usage->parts[RSS_FREE] < WORTH_EXPLAINING)
		return;
	usage->is_glibc = target->allocator == &glibc_description;
	if (!usage->is_glibc)
		return;
	count_idle_arenas(pages, target, usage);
	if (usage->free_page_bytes >= WORTH_EXPLAINING)
		find_pinning_site(pages, target, usage);
}
