// Keeps freed blocks from the allocator for a while, so that a stale pointer still leads to poison.
//
// Each thread has a queue of its own, and the busy ones divide QUARANTINE_BYTES among them. So a
// thread takes no lock of the allocator's that it would not take untraced. A fork may cut another
// thread's change short, which costs the child a batch at worst.
#include "tracer/agent/check.h"

enum { QUARANTINE_BYTES = 16 << 20, LEAST_BYTES = 512 << 10 };
enum { BATCH_BYTES = 128 << 10, MAX_EXCESS = 512 << 10 };
enum { MAX_REUSABLE_BYTES = 512 << 10, PREFETCH_DISTANCE = 6 };
_Static_assert(sizeof(struct freed_batch) == 2048, "the arena aligns a small piece to its size");

static COLD void close_batch(struct quarantine *own)
{
	struct freed_batch *batch = own->filling;
	store_release(&own->filling, NULL);
	store_release(own->oldest ? &own->newest->next : &own->oldest, batch);
	store_release(&own->newest, batch);
	own->queued_bytes += batch->bytes;
	if (!own->is_busy && own->queued_bytes > LEAST_BYTES) {
		own->is_busy = true;
		__atomic_add_fetch(&agent.checks.busy_quarantines, 1, __ATOMIC_RELAXED);
	}
	uint64_t share = QUARANTINE_BYTES / (agent.checks.busy_quarantines ?: 1);
	own->limit = share > LEAST_BYTES ? share : LEAST_BYTES;
}

static COLD struct freed_batch *open_batch(struct agent_thread *thread, uint64_t free)
{
	struct quarantine *own = &thread->checks.quarantine;
	struct freed_batch *batch = own->spare;
	if (batch) {
		store_release(&own->spare, batch->next);
	} else {
		lock();
		batch = pointer_to(arena_take(thread, sizeof(*batch)));
		unlock();
	}
	if (!batch)
		return NULL;
	batch->next = NULL;
	batch->free = free;
	batch->bytes = sizeof(*batch);
	batch->count = batch->released = 0;
	batch->unloads = agent.checks.unloads;
	store_release(&own->filling, batch);
	return batch;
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
	struct quarantine *own = &thread->checks.quarantine;
	struct freed_batch *batch = own->filling;
	if (batch && (batch->free != free || batch->unloads != agent.checks.unloads ||
		      block->size >= BATCH_BYTES))
		close_batch(own);
	batch = own->filling ?: open_batch(thread, free);
	if (!batch)
		return NULL;
	struct freed_block *freed = &batch->blocks[batch->count];
	*freed = *block;
	poison_block(thread, freed);
	batch->bytes += cost_of(thread, block);
	store_release(&batch->count, batch->count + 1);
	if (batch->count == LENGTH_OF(batch->blocks) || batch->bytes >= BATCH_BYTES)
		close_batch(own);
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

static __attribute__((noinline)) struct freed_batch *take_oldest(struct agent_thread *thread)
{
	struct quarantine *own = &thread->checks.quarantine;
	struct freed_batch *emptied = own->emptying, *batch = own->oldest;
	// The newest batch always stays, so that even the largest block is kept until the next
	// free.
	if (own->queued_bytes <= own->limit || batch == own->newest)
		return NULL;
	store_release(&own->oldest, batch->next);
	own->queued_bytes -= batch->bytes;
	store_release(&own->emptying, batch);
	if (emptied) {
		emptied->next = own->spare;
		store_release(&own->spare, emptied);
	}
	for (size_t i = 0; i < sizeof(*batch); i += LINE_SIZE)
		__builtin_prefetch((const char *)own->oldest + i);
	for (unsigned i = 0; i < PREFETCH_DISTANCE; i++)
		prefetch_freed(thread, batch, i);
	return batch;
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
	const struct quarantine *own = &thread->checks.quarantine;
	while (is_first || own->queued_bytes > own->limit + MAX_EXCESS) {
		struct freed_batch *batch = own->emptying;
		if (!batch || batch->released == batch->count)
			batch = take_oldest(thread);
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
