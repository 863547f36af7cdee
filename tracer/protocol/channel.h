// The memory that a target shares with the tracer: one channel per thread, in one file per family
// of forked processes. It outlives a killed target. The target can write anything here, so the
// tracer checks all that it reads. The agent includes this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CACHE_ALIGNED __attribute__((aligned(64)))

#define load_acquire(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define store_release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)

struct bell {
	uint32_t count; // A futex.
	uint32_t watched; // See enum bell_watch.
} CACHE_ALIGNED;

enum { CHANNEL_FILE_HEADER_SIZE = 4096, CHANNEL_HEADER_SIZE = 4096, ASKING_BITS = 1 << 14 };

struct channel_file_header {
	struct bell requests; // For the supervisor: a mailbox holds a request.
	struct bell records; // For the command: a ring is filling up.
	// Polling for an answer would only delay it if this is set, or on this processor.
	uint32_t is_contended;
	uint32_t supervisor_processor;
	// The command has stalled. A thread that is asked to stop finishes its call without
	// waiting.
	uint32_t reserves_are_open;
	// Whose mailboxes hold a request: a bit for each channel's number, modulo ASKING_BITS.
	uint64_t asking[ASKING_BITS / 64] CACHE_ALIGNED;
};

enum request {
	// (tagged pc): the code's offset in the cache, or 0 to wait at the safepoint.
	REQUEST_TRANSLATE,
	REQUEST_RETRANSLATE, // (tagged pc): likewise, for code that has changed.
	REQUEST_UNWIND_RULE, // (frame key, whether a guess has led there): an unwind rule.
	REQUEST_UNWIND, // (pc, rsp): fills the thread's `frames`; a packed_unwound.
	REQUEST_CHECK_WALK, // It is the same, but gives 0 if `frames`, ended by NO_ID, is right
			    // already.
	REQUEST_LOADED, // The dynamic loader has changed its list.
	// (start, end): a system call changed these mappings. If it was mprotect(), 1 + the
	// protection is added to the start.
	REQUEST_REMAPPED,
	REQUEST_RENAMED, // The thread has named itself.
	REQUEST_EXEC, // The counters are about to be lost.
	REQUEST_FILTER, // (program, strict): system calls are about to be restricted.
	REQUEST_DEBUGGER, // (tid, or 0 for itself): that thread is about to get a tracer of its
			  // own.
	REQUEST_UNCHECKED, // A block is about to be made that cannot be padded.
	REQUEST_UNDUMPABLE, // The process is about to shut out debuggers.
	// From here on they may come with the agent's lock held. All but the last take injected
	// system calls, and give 1 if those succeed.
	REQUEST_LOCK_MEMORY, // (flags): in place of mlockall().
	// These three take (start, end).
	REQUEST_MAP,
	REQUEST_MAP_COUNTERS, // A forked child gets them zeroed.
	REQUEST_DISCARD,
	REQUEST_OUT_OF_MEMORY,
};

enum mailbox_state { MAILBOX_IDLE, MAILBOX_ASKED, MAILBOX_ASLEEP };

struct mailbox {
	uint32_t state; // A futex.
	uint32_t request;
	uint32_t processor; // That it was asked on.
	uint64_t arguments[2];
	uint64_t answer;
	// With the answer to a request before REQUEST_MAP: what was learnt about this code is void.
	uint64_t forget_start;
	uint64_t forget_end;
	uint32_t forget_jumps; // Some translations are void.
} CACHE_ALIGNED;

static inline void flag_request(struct channel_file_header *header, uint32_t number)
{
	__atomic_or_fetch(&header->asking[number % ASKING_BITS / 64], UINT64_C(1) << number % 64,
			  __ATOMIC_SEQ_CST);
}

// The ring's words follow, CHANNEL_HEADER_SIZE bytes from the start. Positions count words.
struct channel {
	uint64_t head CACHE_ALIGNED;
	uint64_t tail CACHE_ALIGNED;
	uint32_t writer_waits; // A futex.
	uint32_t released; // The command has drained a finished thread's ring.
	struct mailbox mailbox;
};

// A writer waits before it reaches the last part of its ring, which has room for any one call.
enum { RING_RESERVE_FRACTION = 8 };

// A record is a header word, the time-stamp counter, and the words listed here.
enum record_type {
	RECORD_CALL, // pointer, result, size, detail; zeros at the end are left out.
	RECORD_ALLOCATION, // It is the same without the pointer, which is 0.
	RECORD_FRAMES, // Two frame ids a word, for the next RECORD_SITE.
	RECORD_SITE, // allocator, depth, truncated
	RECORD_MAPPED, // start, end: the allocator took this memory from the kernel.
	RECORD_UNMAPPED, // start, end
	RECORD_OWN_MAPPED, // start, end, whether accesses are counted: the program took it itself.
	RECORD_OWN_UNMAPPED, // start, end
	RECORD_BAD_ACCESS, // See checked_calls.h.
};

enum { RECORD_HEAD_WORDS = 2, RECORD_MAX_WORDS = 128 };

struct record_header {
	uint8_t words; // Of the whole record.
	uint8_t type; // enum record_type
	uint16_t call_type; // enum call_type
	uint32_t site;
};

// The fence orders the reading after earlier loads, as a comparison between threads needs.
static inline uint64_t ordered_ticks(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
}

// Linux gives each processor a segment whose limit is its number.
static inline uint32_t current_processor(void)
{
	enum { PER_PROCESSOR_SEGMENT = 0x7b };
	uint32_t limit = 0;
	__asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(PER_PROCESSOR_SEGMENT) : "cc");
	return limit;
}
