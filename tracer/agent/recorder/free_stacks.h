// Decides which frees get a whole stack. Any of them may turn out to be the first of two, but
// walking for all would add a tenth to the cost of tracing a call.
//
// Double frees lie mostly on paths that seldom run. So each context, which is a caller at one depth
// of the stack, gets whole stacks for its first calls, as long as the thread has credit for them.
// This file is part of recorder.c.
#pragma once

#include "tracer/agent/recorder/recorder.h"

enum {
	CALLS_MASK =
		0xff, // A context's entry is its hash, with a count of its calls in these bits.
	FIRST_CREDIT = 2048, // In stacks.
	RESERVE_FOR_NEW_CONTEXTS = 512,
	WORDS_PER_CREDIT = 1024, // Of the ring; a malloc and its free take nine.
};

#define CODE_REACH (UINT64_C(1) << 22)

static __attribute__((noinline)) bool spend_credit(struct recorder *recorder, uint32_t *entry,
						   uint32_t exhausted)
{
	bool is_new = (*entry | CALLS_MASK) != exhausted;
	*entry = is_new ? exhausted - CALLS_MASK : *entry + 1;
	uint64_t earned = FIRST_CREDIT + recorder->ring.head / WORDS_PER_CREDIT;
	if (recorder->credit_spent + (is_new ? 0 : RESERVE_FOR_NEW_CONTEXTS) >= earned)
		return false;
	recorder->credit_spent++;
	return true;
}

static inline bool affords_whole_stack(struct recorder *recorder, const struct active_call *call)
{
	// If the caller is a thin wrapper of free, its own return address lies just above.
	uint64_t above = host_peek(recorder, call->stack_pointer + 16);
	uint64_t wrappers_caller =
		above - call->return_address + CODE_REACH < 2 * CODE_REACH ? above : 0;
	uint64_t hash = stack_hash_step(call->return_address << 16,
					call->stack_pointer + (wrappers_caller << 32));
	uint32_t *entry = &recorder->free_contexts[hash % FREE_CONTEXTS];
	uint32_t exhausted = hash >> 32 | CALLS_MASK;
	return *entry != exhausted && spend_credit(recorder, entry, exhausted);
}
