#include "tracer/command/leaks/roots.h"

#include <string.h>
#include <sys/mman.h>

#include "tracer/base/ranges.h"
#include "tracer/command/heap/runtime.h"
#include "tracer/command/leaks/main_arena.h"
#include "tracer/command/leaks/stack_roots.h"

struct surveyor {
	const struct heap *heap;
	const struct block_index *index;
	const struct snapshot *snapshot;
	struct scanner *scanner;
	GArray *allocator_memory;
	GArray *excluded;
};

// The part of a module's data that is made read-only after start-up.
static bool is_relro(const struct snapshot *snapshot, const struct mapping *mapping)
{
	const struct mapping *next = mapping + 1;
	return mapping->protection == PROT_READ &&
	       next < snapshot->mappings + snapshot->mapping_count && next->start == mapping->end &&
	       next->inode == mapping->inode && next->protection & PROT_WRITE;
}

// Anonymous memory that is read-only now was written before.
static GArray *written_memory(const struct snapshot *snapshot)
{
	GArray *set = ranges_new();
	for (size_t i = 0; i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		if (mapping->protection & PROT_WRITE || (mapping->protection && !mapping->inode) ||
		    is_relro(snapshot, mapping))
			ranges_add(set, mapping->start, mapping->end);
	}
	return set;
}

static bool defines_malloc(const struct heap *heap, uint32_t module)
{
	for (guint i = 0; i < heap->hooked->len; i++) {
		const struct allocator_info *allocator = catalog_allocator(
			model_catalog(heap->model), g_array_index(heap->hooked, uint32_t, i));
		if (allocator->module == module && allocator->family == FAMILY_MALLOC)
			return true;
	}
	return false;
}

// The list of images also has those that were unloaded.
static bool is_loaded(const struct surveyor *surveyor, const struct image_info *image)
{
	const struct mapping *first = snapshot_mapping_at(surveyor->snapshot, image->start);
	const char *path = catalog_module_path(model_catalog(surveyor->heap->model), image->module);
	return first && g_str_has_prefix(first->name, path);
}

static void exclude_allocator_data(struct surveyor *surveyor, const GArray *written)
{
	const struct heap *heap = surveyor->heap;
	for (guint i = 0; i < heap->images->len; i++) {
		const struct image_info *image = &g_array_index(heap->images, struct image_info, i);
		if (!defines_malloc(heap, image->module) || !is_loaded(surveyor, image))
			continue;
		if (runtime_is_allocator_module(model_catalog(heap->model), image->module)) {
			ranges_add(surveyor->excluded, image->start, image->end);
			continue;
		}
		for (guint j = ranges_seek(written, image->start);
		     j < written->len && range_at(written, j).start < image->end; j++) {
			struct range data = { MAX(range_at(written, j).start, image->start),
					      MIN(range_at(written, j).end, image->end) };
			add_main_arena(surveyor->scanner, data, surveyor->excluded);
		}
	}
}

static bool is_break_heap(const struct mapping *mapping)
{
	return mapping && strcmp(mapping->name, "[heap]") == 0;
}

// Matters where the allocator got its memory unseen: from a static array, or before an attach.
// The address of a freed block may have been unmapped and put to another use since, so it counts
// as free space only in the break heap, in a module's data, or on a page with a live block.
static void exclude_freed_blocks(struct surveyor *surveyor)
{
	const struct heap *heap = surveyor->heap;
	g_autoptr(GArray) permanent = ranges_new();
	for (guint i = 0; i < heap->images->len; i++) {
		const struct image_info *image = &g_array_index(heap->images, struct image_info, i);
		if (is_loaded(surveyor, image))
			ranges_add(permanent, image->start, image->end);
	}
	ranges_normalize(permanent);
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_FREED, &cursor, &block);) {
		if (ranges_contain(surveyor->allocator_memory, block.address))
			continue;
		uint64_t page = block.address / HEAP_PAGE_SIZE;
		uint64_t end = block.address + block.size;
		if (ranges_contain(permanent, block.address) ||
		    is_break_heap(snapshot_mapping_at(surveyor->snapshot, block.address)))
			ranges_add(surveyor->excluded, block.address, end);
		else if (block_index_uses_page(surveyor->index, block.address))
			ranges_add(surveyor->excluded, block.address,
				   MIN(end, (page + 1) * HEAP_PAGE_SIZE));
	}
}

// Also adds to `heap_pages` the memory that holds them.
static void exclude_blocks(struct surveyor *surveyor, GArray *heap_pages)
{
	const struct block_index *index = surveyor->index;
	for (uint32_t i = 0; i < index->count; i++) {
		uint64_t start = index->blocks[i].address;
		uint64_t end = start + index->blocks[i].size;
		if (ranges_contain(surveyor->allocator_memory, start) &&
		    ranges_contain(surveyor->allocator_memory, end - 1))
			continue;
		ranges_add(surveyor->excluded, start, end);
		ranges_add(heap_pages, start & -(uint64_t)HEAP_PAGE_SIZE,
			   (end + HEAP_PAGE_SIZE - 1) & -(uint64_t)HEAP_PAGE_SIZE);
	}
}

static uint64_t count_resident(const struct surveyor *surveyor, GArray *heap_pages)
{
	const struct snapshot *snapshot = surveyor->snapshot;
	g_array_append_vals(heap_pages, snapshot->allocator_memory,
			    (guint)snapshot->allocator_memory_count);
	for (size_t i = 0; i < snapshot->mapping_count; i++) {
		if (is_break_heap(&snapshot->mappings[i]))
			ranges_add(heap_pages, snapshot->mappings[i].start,
				   snapshot->mappings[i].end);
	}
	ranges_normalize(heap_pages);
	uint64_t bytes = 0;
	for (guint i = 0; i < heap_pages->len; i++)
		bytes += scanner_resident_bytes(surveyor->scanner, range_at(heap_pages, i));
	return bytes;
}

struct memory_survey survey_memory(const struct heap *heap, const struct block_index *index,
				   const struct snapshot *snapshot, struct scanner *scanner)
{
	// Blocks that we did not see are roots. Those from before an attach or a fork are in older
	// memory than this, but in a blind process they may be anywhere.
	g_autoptr(GArray) allocator_memory = ranges_new();
	if (!heap->blind)
		g_array_append_vals(allocator_memory, snapshot->allocator_memory,
				    (guint)snapshot->allocator_memory_count);
	ranges_normalize(allocator_memory);

	g_autoptr(GArray) written = written_memory(snapshot);
	g_autoptr(GArray) excluded = g_array_copy(allocator_memory);
	g_autoptr(GArray) heap_pages = ranges_new();
	struct surveyor surveyor = { heap, index, snapshot, scanner, allocator_memory, excluded };
	exclude_blocks(&surveyor, heap_pages);
	exclude_freed_blocks(&surveyor);
	exclude_allocator_data(&surveyor, written);
	add_dead_stacks(snapshot, scanner, excluded);
	ranges_normalize(excluded);
	return (struct memory_survey){ ranges_subtract(written, excluded),
				       count_resident(&surveyor, heap_pages) };
}
