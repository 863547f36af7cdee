// Sorts the anonymous roots into older heap and mappings, and follows glibc's headers in the heap.
#include "tracer/command/leaks/untraced_memory.h"

#include "tracer/allocators/internals/glibc_heap.h"
#include "tracer/base/ranges.h"
#include "tracer/command/leaks/thread_descriptor.h"
#include "tracer/command/leaks/variables.h"

enum { WORD = sizeof(uint64_t) };
// The loader's own mappings stay below this.
enum { FEWEST_MAPPED_BYTES = 256 << 10 };

static bool has_unseen_blocks(const struct heap *heap)
{
	while (inheritance_is_exact(heap))
		heap = heap->inheritance.parent;
	return heap->info.origin != ORIGIN_EXEC;
}

static GArray *memory_that_is_no_heap(const struct target *target, const GArray *stacks)
{
	GArray *set = g_array_copy((GArray *)stacks);
	struct variables *variables = variables_new(target);
	FOR_EACH_IMAGE (image, target) {
		ranges_add(set, image->span.start, image->span.end);
		variables_add_copies(variables, image, (struct range){ 0, UINT32_MAX }, set);
	}
	variables_free(variables);
	for (size_t i = 0; i < target->snapshot->thread_count; i++) {
		uint64_t pointer = target->snapshot->threads[i].thread_pointer;
		ranges_add(set, pointer, pointer + DESCRIPTOR_SIZE);
	}
	ranges_normalize(set);
	return set;
}

static void add_touched_roots(const struct target *target, const GArray *roots, struct range range,
			      GArray *set)
{
	FOR_EACH_RANGE_WITHIN (part, roots, range) {
		scanner_add_touched(target->scanner, part.range, set);
	}
}

// A program that has called exit() has no growth left to explain, and has mostly let go of its
// data.
static GArray *list_memory(const struct target *target, const GArray *roots, const GArray *stacks)
{
	const struct snapshot *snapshot = target->snapshot;
	g_autoptr(GArray) touched = ranges_new();
	bool has_older = has_unseen_blocks(target->heap);
	for (size_t i = 0; has_older && i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		if (is_break_heap(mapping) || is_private_anonymous(mapping))
			add_touched_roots(target, roots,
					  (struct range){ mapping->start, mapping->end }, touched);
	}
	for (size_t i = 0; !has_older && !snapshot->has_called_exit && i < snapshot->own_count; i++)
		add_touched_roots(target, roots, snapshot->own_memory[i], touched);
	g_autoptr(GArray) other = memory_that_is_no_heap(target, stacks);
	return ranges_subtract(touched, other);
}

static uint64_t bytes_in(const GArray *set)
{
	uint64_t bytes = 0;
	for (guint i = 0; i < set->len; i++)
		bytes += range_at(set, i).end - range_at(set, i).start;
	return bytes;
}

static void mark_older_heap(const struct target *target, struct word_map *map)
{
	bool maps_with_headers = target->allocator && target->allocator->has_chunk_headers;
	for (size_t i = 0; i < target->snapshot->mapping_count; i++) {
		const struct mapping *mapping = &target->snapshot->mappings[i];
		if (is_break_heap(mapping) || !maps_with_headers)
			word_map_set_kind(map, (struct range){ mapping->start, mapping->end },
					  UNTRACED_OLDER_HEAP);
	}
}

struct chunk_sorter {
	const struct heap *heap;
	const struct block_index *index;
	struct word_map *map; // May be NULL.
	GArray *taken; // From the roots.
	GArray *walked;
};

// Returns whether a call has told us all about the chunk: it is a block of the index, or it has
// been freed into a thread's cache. A pool's block may begin a chunk without filling it.
static bool is_accounted_for(const struct chunk_sorter *sorter, uint64_t address)
{
	const struct heap *heap = sorter->heap;
	uint32_t found = NO_ID;
	if (block_index_may_hold(sorter->index, address))
		block_index_find(sorter->index, &address, 1, &found);
	if (found != NO_ID)
		return !heap->pools && sorter->index->blocks[found].address == address;
	return !heap->blind && (map_find(&heap->inheritance.freed, address) ||
				blocks_find(&heap->blocks, address).state == BLOCK_FREED);
}

static void sort_chunk(void *context, struct range block, bool in_use)
{
	struct chunk_sorter *sorter = context;
	struct range chunk = { block.start - WORD, block.end };
	ranges_add(sorter->walked, chunk.start, chunk.end);
	if (!in_use || is_accounted_for(sorter, block.start))
		ranges_add(sorter->taken, chunk.start, chunk.end);
	else if (sorter->map)
		word_map_set_start(sorter->map, block.start);
}

static void follow_chunks(const struct target *target, const struct block_index *index,
			  struct word_map *map, GArray **roots)
{
	g_autoptr(GArray) taken = ranges_new();
	g_autoptr(GArray) walked = ranges_new();
	g_autoptr(GArray) before = *roots;
	glibc_each_chunk(target->snapshot, target->scanner, sort_chunk,
			 &(struct chunk_sorter){ target->heap, index, map, taken, walked });
	for (guint i = 0; map && i < walked->len; i++) {
		word_map_set_kind(map, range_at(walked, i), UNTRACED_OLDER_HEAP);
		word_map_set_exact(map, range_at(walked, i));
	}
	ranges_normalize(taken);
	*roots = ranges_subtract(before, taken);
}

struct word_map *find_untraced_memory(const struct check *check, const GArray *stacks,
				      GArray **roots)
{
	const struct target *target = &check->target;
	bool has_older = has_unseen_blocks(target->heap);
	g_autoptr(GArray) memory = list_memory(target, *roots, stacks);
	if (!has_older && !check->python && bytes_in(memory) < FEWEST_MAPPED_BYTES)
		return NULL;
	// The graph of the pieces numbers blocks and words together.
	struct word_map *map = word_map_new(memory, NO_ID - 1 - check->index.count);
	if (map && has_older)
		mark_older_heap(target, map);
	for (size_t i = 0; map && i < target->snapshot->own_count; i++)
		word_map_set_kind(map, target->snapshot->own_memory[i], UNTRACED_OWN_MAPPING);
	if (has_older && target->has_glibc)
		follow_chunks(target, &check->index, map, roots);
	if (map && check->python)
		python_divide_pools(check->python, map);
	return map;
}
