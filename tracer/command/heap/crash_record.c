// Keeps a process's crash, and searches its blocks, live and freed, for the faulting address.
#include "tracer/command/heap/crash_record.h"

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"

// An overrun faults at the first page that is not mapped, or a few bytes into it.
enum { MAX_DISTANCE = 2 * HEAP_PAGE_SIZE };

struct nearest_block_search {
	uint64_t address;
	struct block_record best;
};

// Returns 0 for an address inside the block, and 1 for the byte just before or after it.
static uint64_t distance_from(struct block_record block, uint64_t address)
{
	if (address < block.address)
		return block.address - address;
	uint64_t offset = address - block.address;
	return offset < block.size ? 0 : offset - block.size + 1;
}

// Freed blocks may overlap live ones and each other. Of those that hold the address, a live one is
// the better, and then the innermost.
static bool is_better(const struct nearest_block_search *search, struct block_record block)
{
	uint64_t distance = distance_from(block, search->address);
	if (search->best.state == BLOCK_ABSENT)
		return distance <= MAX_DISTANCE;
	uint64_t best = distance_from(search->best, search->address);
	if (distance != best)
		return distance < best;
	if (block.state != search->best.state)
		return block.state == BLOCK_LIVE;
	return block.size < search->best.size;
}

static void consider(struct nearest_block_search *search, struct block_record block)
{
	if (block.state != BLOCK_UNCOUNTED && is_better(search, block))
		search->best = block;
}

static struct block_record nearest_block(const struct heap *heap, uint64_t address)
{
	struct nearest_block_search search = { .address = address };
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE | PACKED_FREED, &cursor, &block);)
		consider(&search, block);
	g_autoptr(GArray) pooled = g_array_new(false, false, sizeof(struct block_record));
	if (heap->pools)
		pools_list(heap->pools, pooled);
	for (guint i = 0; i < pooled->len; i++)
		consider(&search, g_array_index(pooled, struct block_record, i));
	return search.best;
}

static void name_block(const struct heap *heap, struct crash *crash)
{
	struct block_record block = nearest_block(heap, crash->info.address);
	if (block.state == BLOCK_ABSENT)
		return;
	crash->allocation = heap_site(heap, heap_owner(heap, block.owner)->site)->info;
	crash->release = block.state == BLOCK_FREED ? heap_site(heap, block.free_site)->info : NULL;
	crash->block_size = block.size;
	crash->offset = (int64_t)(crash->info.address - block.address);
}

bool crash_record(struct heap *heap, const struct crash_info *info, GError **error)
{
	const struct site_info *stack = &info->stack;
	bool is_defined = info->thread < model_thread_count(heap->model);
	for (uint32_t i = 0; i < stack->depth; i++)
		is_defined &= stack->frames[i] < catalog_frame_count(model_catalog(heap->model));
	if (!is_defined)
		return fail(error, "a crash has an undefined thread or frame");
	if (heap->crash)
		return true;
	struct crash *crash = g_malloc0(sizeof(*crash) + stack->depth * sizeof(*stack->frames));
	for (uint32_t i = 0; i < stack->depth; i++)
		crash->frames[i] = stack->frames[i];
	crash->info = *info;
	crash->info.stack.frames = crash->frames;
	crash->info.stack.allocator = NO_ID;
	crash->thread = model_thread(heap->model, info->thread);
	if (info->has_address)
		name_block(heap, crash);
	heap->crash = crash;
	return true;
}
