// Keeps freed blocks from the allocator for a while, so that a stale pointer still leads to poison.
//
// The queue is the process's, and is bounded in bytes. A fork may cut any change to it short; the
// child then loses a batch at worst.
#include "tracer/agent/check.h"

enum { QUARANTINE_BYTES = 16 << 20, BATCH_BYTES = 256 << 10, MAX_EXCESS = 1 << 20 };
enum { MAX_REUSABLE_BYTES = 512 << 10, PREFETCH_DISTANCE = 6 };
_Static_assert(sizeof(struct freed_batch) == 2048, "the arena aligns a small piece to its size");

static COLD void close_batch(struct agent_thread *thread)
{
	struct access_checks *checks = &agent.checks;
	struct freed_batch *batch = thread->checks.filling;
	thread->checks.filling = NULL;
	lock();
	store_release(checks->oldest ? &checks->newest->next : &checks->oldest, batch);
	store_release(&checks->newest, batch);
	checks->queued_bytes += batch->bytes;
	unlock();
}

static COLD struct freed_batch *open_batch(struct agent_thread *thread, uint64_t free)
{
	lock();
	struct freed_batch *batch = agent.checks.spare;
	if (batch)
		agent.checks.spare = batch->next;
	else
		batch = pointer_to(arena_take(thread, sizeof(*batch)));
	unlock();
	if (!batch)
		return NULL;
	batch->next = NULL;
	batch->free = free;
	batch->bytes = sizeof(*batch);
	batch->count = batch->released = 0;
	batch->unloads = agent.checks.unloads;
	return thread->checks.filling = batch;
}

// A block that would fill the quarantine by itself gives its pages back, and counts as part of it.
static uint64_t cost_of(struct agent_thread *thread, const struct freed_block *block)
{
	if (block->size <= QUARANTINE_BYTES)
		return padded_size(block->size);
	ask(thread, REQUEST_DISCARD, (block->address + 2 * HEAP_PAGE_SIZE) & -HEAP_PAGE_SIZE,
	    (block->address + block->size) & -HEAP_PAGE_SIZE);
	return QUARANTINE_BYTES / 2;
}

struct freed_block *quarantine(struct agent_thread *thread, const struct freed_block *block,
			       uint64_t free)
{
	struct freed_batch *batch = thread->checks.filling;
	if (batch && (batch->free != free || batch->unloads != agent.checks.unloads ||
		      block->size >= BATCH_BYTES))
		close_batch(thread);
	batch = thread->checks.filling ?: open_batch(thread, free);
	if (!batch)
		return NULL;
	struct freed_block *freed = &batch->blocks[batch->count];
	*freed = *block;
	poison_block(thread, freed);
	batch->bytes += cost_of(thread, block);
	store_release(&batch->count, batch->count + 1);
	if (batch->count == LENGTH_OF(batch->blocks) || batch->bytes >= BATCH_BYTES)
		close_batch(thread);
	return freed;
}

// The block and its shadow have long since left the processor's caches.
HOT void prefetch_freed(const struct agent_thread *thread, const struct freed_batch *batch,
			unsigned index)
{
	if (index >= batch->count)
		return;
	const char *block = pointer_to(batch->blocks[index].address);
	prefetch_block(thread, (uintptr_t)block);
	__builtin_prefetch(block - 8);
	__builtin_prefetch(block + 56);
	__builtin_prefetch(block + padded_size(batch->blocks[index].size));
}

// The newest batch always stays, so that even the largest block is kept until the next free.
static COLD struct freed_batch *take_oldest(struct agent_thread *thread)
{
	struct access_checks *checks = &agent.checks;
	struct freed_batch *emptied = thread->checks.emptying, *batch = NULL;
	thread->checks.emptying = NULL;
	lock();
	if (emptied) {
		emptied->next = checks->spare;
		store_release(&checks->spare, emptied);
	}
	if (checks->queued_bytes > QUARANTINE_BYTES && checks->oldest != checks->newest) {
		batch = checks->oldest;
		checks->oldest = batch->next;
		checks->queued_bytes -= batch->bytes;
	}
	unlock();
	for (size_t i = 0; batch && i < sizeof(*batch); i += LINE_SIZE)
		__builtin_prefetch((const char *)batch + i);
	for (unsigned i = 0; batch && i < PREFETCH_DISTANCE; i++)
		prefetch_freed(thread, batch, i);
	return thread->checks.emptying = batch;
}

// Returns false if the block must go back to the allocator instead.
HOT bool keep_for_reuse(struct reusable_blocks *reusable, const struct freed_batch *batch,
			const struct freed_block *block)
{
	uint64_t class = class_of(block->size);
	if (!reusable->bytes) {
		reusable->free = batch->free;
		reusable->unloads = batch->unloads;
	}
	if (class >= CLASS_COUNT || reusable->counts[class] == REUSABLE_PER_CLASS ||
	    reusable->bytes > MAX_REUSABLE_BYTES || block->address % CLASS_STEP ||
	    reusable->free != batch->free || reusable->unloads != batch->unloads)
		return false;
	reusable->addresses[class][reusable->counts[class]] = block->address;
	store_release(&reusable->counts[class], reusable->counts[class] + 1);
	reusable->bytes += padded_size(block->size);
	return true;
}

uint64_t take_reusable_block(struct agent_thread *thread, uint64_t size, uint64_t free)
{
	struct reusable_blocks *reusable = &thread->checks.reusable;
	uint64_t class = class_of(size);
	if (class >= CLASS_COUNT || !reusable->counts[class] || reusable->free != free ||
	    reusable->unloads != agent.checks.unloads)
		return 0;
	reusable->bytes -= padded_size(size);
	return reusable->addresses[class][--reusable->counts[class]];
}

// A call gives one block back for the one that it brought, which suits the allocator's caches. It
// gives more only while large blocks are displacing small ones.
uint64_t leave_quarantine(struct agent_thread *thread, bool is_first, uint64_t *ret_free)
{
	while (is_first || agent.checks.queued_bytes > QUARANTINE_BYTES + MAX_EXCESS) {
		struct freed_batch *batch = thread->checks.emptying;
		if (!batch || batch->released == batch->count)
			batch = agent.checks.queued_bytes > QUARANTINE_BYTES ? take_oldest(thread)
									     : NULL;
		if (!batch)
			break;
		if (batch->released == batch->count)
			continue;
		prefetch_freed(thread, batch, batch->released + PREFETCH_DISTANCE);
		const struct freed_block *block = &batch->blocks[batch->released++];
		forget_block(thread, block->address);
		*ret_free = batch->free;
		// The allocator of an older batch may be gone.
		if (batch->unloads == agent.checks.unloads &&
		    !keep_for_reuse(&thread->checks.reusable, batch, block))
			return block->address;
		is_first = false;
	}
	return 0;
}
