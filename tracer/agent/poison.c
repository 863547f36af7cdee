// Keeps the shadow of --check-accesses: the poison that probes read, and a record of each block.
//
// The poison is only a filter. It stays when a block leaves the quarantine, and the records decide
// whether an access that meets it is wrong. Neighbours share no byte of the bitmap that matters to
// both, so it is written without a lock, and by whole words only where those are one block's.
#include "tracer/agent/check.h"

// Each chunk has its bitmap, then a flag for each stretch that has ever had poison, then records.
// No two padded blocks begin within BLOCK_PADDING bytes, so each has a record to itself.
#define CHUNK_SIZE (4 * GIB)
enum {
	STRETCH_SIZE = 8 * HEAP_PAGE_SIZE,
	FLAGS_OFFSET = CHUNK_SIZE / 8 + HEAP_PAGE_SIZE,
	RECORDS_OFFSET = FLAGS_OFFSET + CHUNK_SIZE / STRETCH_SIZE,
	CHUNK_SHADOW_SIZE = RECORDS_OFFSET + (CHUNK_SIZE / BLOCK_PADDING + 2) * 8,
};
// The rest of a larger freed block stays clean, since its poison would take too much memory.
enum { MAX_POISONED = 256 << 20 };
enum { LARGE = 255, MAX_FRONT = 16 };

enum record_state { NO_BLOCK, LIVE_BLOCK, FREED_BLOCK };

union shadow_record {
	uint64_t word;
	struct {
		uint64_t state : 2;
		uint64_t offset : 6; // Of the block, from the first address that has this record.
		uint64_t size : 8; // If it is LARGE, the next record holds it above the state.
		uint64_t detail : STAMP_BITS; // The stamp, or the address of its freed_block.
	};
};

typedef uint64_t loose_word __attribute__((may_alias, aligned(1)));

HOT uint64_t *bitmap_slot(const struct agent_thread *thread, uint64_t address)
{
	return pointer_to(shadow_chunk_at(gs_base(thread), address));
}

HOT uint8_t *bitmap_of(const struct agent_thread *thread, uint64_t address)
{
	return pointer_to(*bitmap_slot(thread, address) * 2);
}

HOT uint8_t *stretch_flag(uint8_t *bitmap, uint64_t address)
{
	return bitmap + FLAGS_OFFSET + (uint32_t)address / STRETCH_SIZE;
}

HOT union shadow_record *record_in(uint8_t *bitmap, uint64_t address)
{
	return (union shadow_record *)(bitmap + RECORDS_OFFSET) + (uint32_t)address / BLOCK_PADDING;
}

static COLD uint8_t *create_bitmap(struct agent_thread *thread, uint64_t address)
{
	struct access_checks *checks = &agent.checks;
	lock();
	if (!bitmap_of(thread, address) && checks->chunk_count == MAX_POISON_CHUNKS) {
		ask(thread, REQUEST_OUT_OF_MEMORY, 0, 0);
	} else if (!bitmap_of(thread, address)) {
		uint64_t bitmap = arena_take(thread, CHUNK_SHADOW_SIZE);
		checks->chunks[checks->chunk_count].index = address / CHUNK_SIZE;
		checks->chunks[checks->chunk_count++].bitmap = bitmap;
		for (uint64_t other = agent.first_thread; other < agent.threads_end;
		     other += THREAD_STRIDE)
			*bitmap_slot(pointer_to(other), address) = directory_entry_of(bitmap);
	}
	unlock();
	return bitmap_of(thread, address);
}

COLD void join_checks(struct agent_thread *thread)
{
	for (size_t i = 0; i < LENGTH_OF(thread->checks.low_bits); i++)
		thread->checks.low_bits[i] = (UINT64_C(1) << i) - 1;
	lock();
	for (uint32_t i = 0; i < agent.checks.chunk_count; i++)
		*bitmap_slot(thread, agent.checks.chunks[i].index * CHUNK_SIZE) =
			directory_entry_of(agent.checks.chunks[i].bitmap);
	unlock();
	thread->recorder.walks_every_free = thread->checks.has_joined = true;
}

HOT uint64_t end_within(uint64_t at, uint64_t end, uint64_t unit)
{
	uint64_t next = (at | (unit - 1)) + 1;
	return next < end ? next : end;
}

HOT uint64_t clipped_end(uint64_t start, uint64_t size)
{
	return start < USER_SPACE_END && size < USER_SPACE_END - start ? start + size
								       : USER_SPACE_END;
}

uint64_t find_poison(const struct agent_thread *thread, uint64_t start, uint64_t size)
{
	for (uint64_t at = start, end = clipped_end(start, size), stop; at < end; at = stop) {
		uint8_t *bitmap = bitmap_of(thread, at);
		stop = end_within(at, end, bitmap ? STRETCH_SIZE : CHUNK_SIZE);
		if (!bitmap || !*stretch_flag(bitmap, at))
			continue;
		for (; at < stop; at = (at & -8) + 64) {
			uint64_t bits = *(loose_word *)&bitmap[(uint32_t)at / 8] >> at % 8;
			if (bits && at + __builtin_ctzll(bits) < stop)
				return at + __builtin_ctzll(bits);
		}
	}
	return 0;
}

// The range lies in one stretch, and is not empty.
HOT void set_bits(uint8_t *bitmap, uint64_t start, uint64_t end, bool poisons)
{
	volatile uint8_t *at = &bitmap[(uint32_t)start / 8];
	volatile uint8_t *last = at + ((end - 1) / 8 - start / 8);
	uint8_t head = 0xff << start % 8, tail = 0xff >> -end % 8, all = -poisons;
	if (at == last)
		head = tail = head & tail;
	*at = (*at & ~head) | (all & head);
	*last = (*last & ~tail) | (all & tail);
	for (at++; at + 8 <= last; at += 8)
		*(volatile loose_word *)at = -(uint64_t)poisons;
	for (; at < last; at++)
		*at = all;
}

static __attribute__((noinline)) void set_poison(struct agent_thread *thread, uint64_t start,
						 uint64_t end, bool poisons)
{
	for (uint64_t at = start, stop; at < end; at = stop) {
		uint8_t *bitmap = bitmap_of(thread, at);
		if (!bitmap && poisons)
			bitmap = create_bitmap(thread, at);
		stop = end_within(at, end, bitmap ? STRETCH_SIZE : CHUNK_SIZE);
		if (!bitmap || !(poisons || *stretch_flag(bitmap, at)))
			continue;
		if (!*stretch_flag(bitmap, at))
			*stretch_flag(bitmap, at) = true;
		set_bits(bitmap, at, stop, poisons);
	}
}

void unpoison(struct agent_thread *thread, uint64_t start, uint64_t size)
{
	set_poison(thread, start, clipped_end(start, size), false);
}

// Returns whether a block's own bytes of the bitmap can be written without further tests.
HOT bool is_plainly_placed(uint64_t address, uint64_t size)
{
	return address % 8 == 0 && address % STRETCH_SIZE + size <= STRETCH_SIZE;
}

// Returns the byte after those that it has set.
HOT volatile uint8_t *fill_bitmap(volatile uint8_t *at, uint64_t count, bool poisons)
{
	typedef uint32_t loose_half __attribute__((may_alias, aligned(1)));
	volatile uint8_t *end = at + count;
	if (count >= 8) {
		for (; at < end - 8; at += 8)
			*(volatile loose_word *)at = -(uint64_t)poisons;
		*(volatile loose_word *)(end - 8) = -(uint64_t)poisons;
	} else if (count >= 4) {
		*(volatile loose_half *)at = *(volatile loose_half *)(end - 4) = -(uint32_t)poisons;
	} else if (count) {
		at[0] = -poisons;
		at[count / 2] = -poisons;
		end[-1] = -poisons;
	}
	return end;
}

void begin_block(struct agent_thread *thread, uint64_t address, uint64_t size, unsigned front)
{
	uint8_t *bitmap = bitmap_of(thread, address) ?: create_bitmap(thread, address);
	if (!bitmap)
		return;
	union shadow_record *record = record_in(bitmap, address);
	if (size >= LARGE)
		record[1].word = size << 2;
	if (size > agent.checks.largest_block)
		agent.checks.largest_block = size;
	*record = (union shadow_record){ .state = LIVE_BLOCK,
					 (uint32_t)address % BLOCK_PADDING,
					 .size = size < LARGE ? size : LARGE };
	// A search for the nearest block skips the stretches that have no flag.
	if (!*stretch_flag(bitmap, address))
		*stretch_flag(bitmap, address) = true;
	if (front != MAX_FRONT || address % STRETCH_SIZE < MAX_FRONT ||
	    !is_plainly_placed(address, padded_size(size))) {
		set_poison(thread, address - front, address, true);
		set_poison(thread, address, address + size, false);
		set_poison(thread, address + size, address + padded_size(size), true);
		return;
	}
	volatile uint8_t *at =
		fill_bitmap(&bitmap[(uint32_t)address / 8] - MAX_FRONT / 8, MAX_FRONT / 8, true);
	at = fill_bitmap(at, size / 8, false);
	fill_bitmap(at, padded_size(size) / 8 - size / 8, true);
	*at = 0xff << size % 8;
}

// Returns NULL unless a block begins at `address`.
HOT union shadow_record *record_at(const struct agent_thread *thread, uint64_t address)
{
	uint8_t *bitmap = address < USER_SPACE_END ? bitmap_of(thread, address) : NULL;
	union shadow_record *record = bitmap ? record_in(bitmap, address) : NULL;
	return record && record->state != NO_BLOCK &&
			       record->offset == (uint32_t)address % BLOCK_PADDING
		       ? record
		       : NULL;
}

void stamp_block(struct agent_thread *thread, uint64_t address, union stamp allocation)
{
	union shadow_record *record = record_at(thread, address);
	if (record && record->state == LIVE_BLOCK)
		record->detail = allocation.word;
}

void poison_block(struct agent_thread *thread, const struct freed_block *freed)
{
	uint64_t address = freed->address;
	record_in(bitmap_of(thread, address), address)->word =
		(union shadow_record){ .state = FREED_BLOCK,
				       (uint32_t)address % BLOCK_PADDING,
				       .detail = (uintptr_t)freed }
			.word;
	if (is_plainly_placed(address, freed->size + 8))
		fill_bitmap(&bitmap_of(thread, address)[(uint32_t)address / 8],
			    (freed->size + 7) / 8, true);
	else
		set_poison(thread, address,
			   address + (freed->size < MAX_POISONED ? freed->size : MAX_POISONED),
			   true);
}

void forget_block(struct agent_thread *thread, uint64_t address)
{
	record_in(bitmap_of(thread, address), address)->word = 0;
}

void prefetch_block(const struct agent_thread *thread, uint64_t address)
{
	uint8_t *bitmap = bitmap_of(thread, address);
	__builtin_prefetch(record_in(bitmap, address));
	__builtin_prefetch(&bitmap[(uint32_t)address / 8]);
}

INLINED_IN_AGENT bool find_block(const struct agent_thread *thread, uint64_t address,
				 struct known_block *ret)
{
	const union shadow_record *at = record_at(thread, address);
	if (!at)
		return false;
	union shadow_record record = { load_acquire(&at->word) };
	if (record.state == NO_BLOCK)
		return false;
	ret->is_freed = record.state == FREED_BLOCK;
	if (ret->is_freed)
		ret->block = *(const struct freed_block *)pointer_to(record.detail);
	else
		ret->block =
			(struct freed_block){ address,
					      record.size < LARGE ? record.size : at[1].word >> 2,
					      { record.detail },
					      { 0 } };
	return true;
}

// The last block that begins at or below `address`, unless it is too far below to reach there.
static bool find_block_below(const struct agent_thread *thread, uint64_t address,
			     struct known_block *ret)
{
	uint64_t reach = agent.checks.largest_block + 3 * BLOCK_PADDING;
	for (uint64_t at = address; at <= address && address - at <= reach;) {
		uint8_t *bitmap = bitmap_of(thread, at);
		uint64_t first = at - (uint32_t)at % BLOCK_PADDING, stretch = at & -STRETCH_SIZE;
		if (!bitmap || !*stretch_flag(bitmap, at)) {
			at = stretch - 1;
			continue;
		}
		uint64_t start = first + record_in(bitmap, at)->offset;
		if (start <= address && find_block(thread, start, ret))
			return true;
		at = first - 1;
	}
	return false;
}

bool find_nearest_block(const struct agent_thread *thread, uint64_t address,
			struct known_block *ret)
{
	if (find_block(thread, thread->checks.last_blamed, ret) &&
	    address - ret->block.address <= ret->block.size)
		return true;
	bool is_below = find_block_below(thread, address, ret);
	int64_t past_end = is_below ? (int64_t)(address - ret->block.address - ret->block.size) : 0;
	bool is_near = is_below && address - ret->block.address < padded_size(ret->block.size);
	if (is_near && past_end < 0)
		return true;
	// In the padding of one block, the nearer of it and the next is meant.
	int64_t reach = is_near ? past_end : MAX_FRONT;
	for (int64_t before = 1; before <= reach; before++) {
		if (record_at(thread, address + before))
			return find_block(thread, address + before, ret);
	}
	return is_near;
}
