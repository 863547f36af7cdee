// Takes from the written memory of a process all that is no root.
#include "tracer/command/leaks/roots.h"

#include <sys/mman.h>

#include "tracer/allocators/internals/main_arena.h"
#include "tracer/base/ranges.h"
#include "tracer/base/text.h"
#include "tracer/command/leaks/variables.h"

struct root_finder {
	const struct target *target;
	const struct block_index *index;
	GArray *allocator_memory;
	GArray *excluded;
};

// RELRO is the part of a module's data that is made read-only after start-up.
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

struct data_search {
	const struct loaded_image *image;
	const struct variables *variables;
	GArray *excluded;
};

static void exclude_if_allocators(const struct symbol *symbol, void *context)
{
	const struct data_search *search = context;
	struct range offsets = { symbol->offset, symbol->offset + symbol->size };
	uint64_t bias = search->image->bias;
	if (!text_starts_with_any(symbol->name, search->image->allocator->data_prefixes))
		return;
	if (symbol->is_thread_local)
		variables_add_copies(search->variables, search->image, offsets, search->excluded);
	else
		ranges_add(search->excluded, bias + offsets.start, bias + offsets.end);
}

// They are all the variables of a library that holds nothing else, and otherwise known by name.
static void exclude_allocator_variables(const struct root_finder *finder,
					const struct loaded_image *image)
{
	struct variables *variables = variables_new(finder->target);
	if (allocator_of_library(image->name)) {
		ranges_add(finder->excluded, image->span.start, image->span.end);
		variables_add_copies(variables, image, (struct range){ 0, UINT32_MAX },
				     finder->excluded);
	} else if (image->file && image->allocator->data_prefixes) {
		module_each_variable(image->file, true, exclude_if_allocators,
				     &(struct data_search){ image, variables, finder->excluded });
	}
	variables_free(variables);
}

static void exclude_allocator_data(const struct root_finder *finder,
				   const struct loaded_image *image, const GArray *written)
{
	if (image->allocator && image->allocator != &glibc_description)
		exclude_allocator_variables(finder, image);
	if (allocator_of_library(image->name))
		return;
	FOR_EACH_RANGE_WITHIN (data, written, image->span) {
		add_main_arena(finder->target->scanner, data.range, finder->excluded);
	}
}

// This matters where the allocator got its memory unseen: from a static array, or before an attach.
// The address of a freed block may have been unmapped and put to another use since, so it counts
// as free space only in the break heap, in a module's data, or on a page with a live block.
static void exclude_freed(void *context, G_GNUC_UNUSED const struct heap *heap,
			  struct block_record block)
{
	const struct root_finder *finder = context;
	if (ranges_contain(finder->allocator_memory, block.address))
		return;
	uint64_t end = block.address + block.size;
	if (target_image_at(finder->target, block.address) ||
	    is_break_heap(snapshot_mapping_at(finder->target->snapshot, block.address)))
		ranges_add(finder->excluded, block.address, end);
	else if (block_index_uses_page(finder->index, block.address))
		ranges_add(finder->excluded, block.address,
			   MIN(end, (block.address | (HEAP_PAGE_SIZE - 1)) + 1));
}

static void exclude_freed_blocks(struct root_finder *finder)
{
	const struct heap *heap = finder->target->heap;
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_FREED, &cursor, &block);)
		exclude_freed(finder, heap, block);
	if (heap->inheritance.freed.count)
		inheritance_each_block(heap, true, exclude_freed, finder);
}

static void exclude_blocks(struct root_finder *finder)
{
	const struct block_index *index = finder->index;
	for (uint32_t i = 0; i < index->count; i++) {
		uint64_t start = index->blocks[i].address;
		uint64_t end = start + index->blocks[i].size;
		if (ranges_contain(finder->allocator_memory, start) &&
		    ranges_contain(finder->allocator_memory, end - 1))
			continue;
		ranges_add(finder->excluded, start, end);
	}
}

GArray *find_root_memory(const struct target *target, const struct block_index *index,
			 const GArray *dead_stacks)
{
	const struct snapshot *snapshot = target->snapshot;
	// Blocks that we did not see are roots. Those from before an attach or a fork are in older
	// memory than this, but in a blind process they may be anywhere.
	g_autoptr(GArray) allocator_memory = ranges_new();
	if (!target->heap->blind && !inheritance_has_unlisted_blocks(target->heap))
		g_array_append_vals(allocator_memory, snapshot->allocator_memory,
				    (guint)snapshot->allocator_memory_count);
	ranges_normalize(allocator_memory);

	g_autoptr(GArray) written = written_memory(snapshot);
	g_autoptr(GArray) excluded = g_array_copy(allocator_memory);
	struct root_finder finder = { target, index, allocator_memory, excluded };
	exclude_blocks(&finder);
	exclude_freed_blocks(&finder);
	FOR_EACH_IMAGE (image, target) {
		if (image->defines_malloc)
			exclude_allocator_data(&finder, image, written);
	}
	g_array_append_vals(excluded, dead_stacks->data, dead_stacks->len);
	ranges_normalize(excluded);
	return ranges_subtract(written, excluded);
}
