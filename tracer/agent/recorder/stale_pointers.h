// Clears the pointers that earlier owners and the allocator have left in a block that is being
// handed out. They would hide the leak of the blocks that they lead to.
//
// Only bytes that the program may assume nothing about are written, and only words that look like
// addresses, so that a program that wrongly reads such bytes sees as little change as possible.
// This file is part of recorder.c.
#pragma once

#include <stddef.h>

#include "tracer/agent/recorder/recorder.h"

enum {
	LINK_BYTES = 32, // An allocator keeps its own links within the first bytes of a block.
	LARGEST_SLACK = 64, // Of a chunk that is not mapped by itself.
	ZEROS_OF_A_FRESH_PAGE = 256,
	SCAN_GROUP = 8, // A long scan takes so many words at a time.
	CLEAN_SCANS_TO_TRUST = 2,
	SCAN_PERIOD_WHEN_TRUSTED = 64,
};

#define HEAP_REACH (UINT64_C(1) << 36)
// No heap lies below this. A smaller word may be a size, by which the leak check knows the links
// of glibc that remain.
#define LOWEST_HEAP (UINT64_C(2) << 20)
// Linux puts the break of a position-independent program, and every mapping, between these.
#define HIGH_HEAP_START (UINT64_C(0x55) << 40)
#define HIGH_HEAP_END (UINT64_C(1) << 47)

// The supervisor can make a plain mov yield 0 if it faults in the agent, but no other load.
static inline uint64_t load_word(const uint64_t *word)
{
	uint64_t value;
	__asm__ volatile("mov %1, %0" : "=r"(value) : "m"(*word));
	return value;
}

// Returns whether it cleared the word.
HOT bool clear_if_pointer(uint64_t *place, uint64_t block)
{
	uint64_t word = load_word(place);
	if (__builtin_expect(word - LOWEST_HEAP >= HIGH_HEAP_END - LOWEST_HEAP, true) ||
	    (word < HIGH_HEAP_START && word - block + HEAP_REACH >= 2 * HEAP_REACH))
		return false;
	*place = 0;
	return true;
}

HOT void clear_short_range(struct recorder *recorder, uint64_t start, uint64_t size)
{
	uint64_t *words = host_borrow_words(recorder, start, size / 8);
	bool has_cleared = false;
	for (uint64_t i = size / 8; i--;)
		has_cleared |= clear_if_pointer(&words[i], start);
	if (has_cleared)
		host_return_words(recorder, start, size / 8);
}

HOT uint64_t *skip_zeros(uint64_t *word, const uint64_t *end)
{
	for (; end - word >= SCAN_GROUP; word += SCAN_GROUP) {
		uint64_t bits = 0;
#pragma GCC unroll 8
		for (unsigned i = 0; i < SCAN_GROUP; i++)
			bits |= load_word(&word[i]);
		if (bits)
			return word;
	}
	while (word < end && !load_word(word))
		word++;
	return word;
}

// Returns the last word that it cleared, or NULL.
HOT uint64_t *clear_words(uint64_t *word, const uint64_t *end, uint64_t block)
{
	uint64_t *last = NULL;
	for (; end - word >= SCAN_GROUP; word += SCAN_GROUP) {
#pragma GCC unroll 8
		for (unsigned i = 0; i < SCAN_GROUP; i++)
			last = clear_if_pointer(&word[i], block) ? &word[i] : last;
	}
	for (; word < end; word++)
		last = clear_if_pointer(word, block) ? word : last;
	return last;
}

// The scan ends with the first page that holds only zeros: the pages after it are probably fresh
// from the kernel too, and must not be touched. Returns the address of the last pointer, or 0.
static __attribute__((noinline)) uint64_t clear_range(struct recorder *recorder, uint64_t start,
						      uint64_t end)
{
	uint64_t last_pointer = 0;
	for (uint64_t stop; start < end; start = stop) {
		stop = (start | (HEAP_PAGE_SIZE - 1)) + 1;
		stop = stop < end ? stop : end;
		uint64_t count = (stop - start) / 8;
		uint64_t *words = host_borrow_words(recorder, start, count);
		uint64_t *first = skip_zeros(words, words + count);
		if (first == words + count && stop - start >= ZEROS_OF_A_FRESH_PAGE)
			break;
		const uint64_t *last = clear_words(first, words + count, start);
		if (last) {
			host_return_words(recorder, start, count);
			last_pointer = start + 8 * (last - words);
		}
	}
	return last_pointer;
}

// A loop that gets the same large buffer on every turn may use little of it. Once the buffer has
// come back without pointers a few times, it is seldom scanned.
static __attribute__((noinline)) void clear_large_range(struct recorder *recorder, uint64_t start,
							uint64_t end)
{
	const struct active_call *outermost = &recorder->stack.calls[0];
	struct scanned_block *known =
		&recorder->scanned[stack_hash_step(0, start) % SCANNED_BLOCKS];
	uint64_t key = stack_hash_step(stack_hash_step(start, outermost->return_address) + end,
				       outermost->stack_pointer);
	if (known->key != key)
		*known = (struct scanned_block){ key, 0 };
	if (++known->clean_turns > CLEAN_SCANS_TO_TRUST &&
	    known->clean_turns % SCAN_PERIOD_WHEN_TRUSTED)
		end = start + LINK_BYTES;
	if (clear_range(recorder, start, end) >= start + LINK_BYTES)
		known->clean_turns = 0;
}

// Returns the bytes that the program may use of a block of glibc's.
static inline uint64_t chunk_capacity(struct recorder *recorder, uint64_t block)
{
	return chunk_usable_size(host_peek(recorder, block - 8));
}

// How much of its old block a call will pass on: all of it, unless the allocator tells its size.
static inline uint64_t bytes_to_keep(struct recorder *recorder, const struct active_call *call)
{
	return call->hook.contents == CONTENTS_STALE_CHUNK && call->hook.kind == KIND_REALLOC
		       ? chunk_capacity(recorder, call->pointer)
		       : UINT64_MAX;
}

// Any other kind of function may have put something of the program's into the block.
static inline bool gives_undefined_bytes(const struct hook *hook)
{
	return (hook->form & FORM_MASK) == FORM_UNZEROED ||
	       1U << hook->kind &
		       (1U << KIND_MALLOC | 1U << KIND_REALLOC | 1U << KIND_REALLOCARRAY |
			1U << KIND_MEMALIGN | 1U << KIND_POSIX_MEMALIGN | 1U << KIND_ALIGNED_NEW);
}

HOT void clear_stale_pointers(struct recorder *recorder, const struct active_call *call,
			      uint64_t block)
{
	if (call->hook.contents == CONTENTS_UNKNOWN || !gives_undefined_bytes(&call->hook) ||
	    block % 8)
		return;
	uint64_t kept = call->pointer ? call->kept : 0, size = call->size & -8;
	// libc's reallocarray may pass the call on to another allocator, whose blocks have no
	// header.
	if (call->hook.contents == CONTENTS_STALE_CHUNK && call->hook.kind != KIND_REALLOCARRAY) {
		uint64_t capacity = chunk_capacity(recorder, block);
		if (capacity - call->size < LARGEST_SLACK)
			size = capacity;
		else if (call->pointer)
			return;
	}
	if (kept >= size)
		return;
	if (size - kept < ZEROS_OF_A_FRESH_PAGE)
		clear_short_range(recorder, block + kept, size - kept);
	else if (size - kept > HEAP_PAGE_SIZE / 4)
		clear_large_range(recorder, block + kept, block + size);
	else
		clear_range(recorder, block + kept, block + size);
}
