// Turns one thread's entries to and returns from allocator functions into records in its ring.
//
// It is compiled twice: into the agent, and into the supervisor for --no-agent. Each of these
// hosts defines the host_ functions. A free is recorded before the real call and an allocation
// after it, so the rings of all threads merge in a true order.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "disasm/registers.h"
#include "tracer/base/range.h"
#include "tracer/protocol/call_form.h"
#include "tracer/protocol/channel.h"
#include "tracer/protocol/chunk_header.h"
#include "tracer/protocol/event.h"

#define USER_SPACE_END (UINT64_C(1) << 47)

#define HOT static inline __attribute__((always_inline))
// The agent is one translation unit, so there a function of another file can be inlined too.
#if __STDC_HOSTED__
#define INLINED_IN_AGENT
#else
#define INLINED_IN_AGENT inline __attribute__((always_inline))
#endif

struct hook {
	uint64_t address;
	uint32_t allocator;
	uint8_t role; // enum hook_role
	uint8_t kind; // enum allocator_kind
	uint8_t form; // enum call_form
	uint8_t family : 4; // enum allocator_family
	uint8_t contents : 4; // enum block_contents
};

// What the host knows of a block that has ended, should a failed realloc bring it back.
struct ended_block {
	uint64_t size;
	uint32_t site;
};

enum { MAX_ARGUMENTS = 6 };

struct active_call {
	struct hook hook;
	uint64_t stack_pointer; // At the entry: where the return address lies.
	uint64_t return_address;
	uint64_t pointer;
	uint64_t size;
	uint64_t detail;
	uint64_t result_address; // Of posix_memalign.
	uint64_t kept; // The bytes of `pointer` that a realloc passes on.
	struct ended_block resized;
	uint64_t arguments[MAX_ARGUMENTS]; // Only if the hook has a form.
};

enum { MAX_CALL_NESTING = 6, RECENT_BLOCKS = 512, FREE_CONTEXTS = 1024, SCANNED_BLOCKS = 16 };

// The allocator calls that a thread is inside, outermost first.
struct call_stack {
	uint32_t depth;
	// The last nested allocation, held back because the outer call usually just passes it on.
	uint64_t inner_block;
	uint64_t inner_size;
	uint64_t inner_caller;
	uint32_t inner_allocator;
	bool inner_is_chunk; // The outer call cuts blocks from it.
	struct active_call calls[MAX_CALL_NESTING];
};

struct ring_writer {
	struct channel *channel;
	uint64_t *words;
	uint64_t mask;
	uint64_t channel_number; // In its channel file.
	uint64_t head;
	uint64_t checkpoint; // Up to here there is room, and no need to alert the reader.
	uint64_t straight_end; // Up to here, the record of a call does not wrap around either.
};

// A large block that was lately searched for stale pointers.
struct scanned_block {
	uint64_t key; // A hash of its bounds and its caller.
	uint64_t clean_turns; // How often in a row it has been handed out with none found.
};

struct recorder {
	struct ring_writer ring;
	struct call_stack stack;
	// What last happened at some addresses. A free that contradicts it gets a full stack.
	uint64_t recent[RECENT_BLOCKS];
	struct scanned_block scanned[SCANNED_BLOCKS];
	// These are for free_stacks.h.
	uint32_t free_contexts[FREE_CONTEXTS];
	uint64_t credit_spent;
	bool walks_every_free;
	uint32_t outermost_site; // That of the latest outermost call that was recorded.
};

// The caller of an allocator function. Only callee-saved registers mean anything.
struct caller {
	uint64_t pc;
	uint64_t stack_pointer;
	const uint64_t *registers;
};

struct site {
	uint32_t id;
	bool watched; // Its stack matches --watch.
};

// A stack, and the hash that stands for it.
struct stack {
	uint32_t *frames;
	uint32_t depth;
	bool truncated;
	bool watched;
	uint64_t hash;
};

static inline uint64_t stack_hash_step(uint64_t hash, uint64_t value)
{
	// With __int128, gcc passes the product through memory.
	uint64_t low = hash ^ value, high;
	__asm__("mul %2" : "+a"(low), "=d"(high) : "r"(UINT64_C(0x9e3779b97f4a7c15)));
	return low ^ high;
}

// The thread is at the first instruction of `hook`.
void record_entry(struct recorder *recorder, const struct hook *hook,
		  const uint64_t registers[GPR_COUNT]);

// The thread has returned or jumped to `pc`. Ends the calls whose frames it has left.
void record_transfer(struct recorder *recorder, uint64_t pc, const uint64_t registers[GPR_COUNT]);

// It does the same, and is quicker if that was the return of a plain malloc.
void record_return(struct recorder *recorder, uint64_t pc, const uint64_t registers[GPR_COUNT]);

// Ends the innermost call as failed: an exception or a longjmp has left it.
void record_abandoned(struct recorder *recorder, const uint64_t registers[GPR_COUNT]);

// Writes any record, out of line.
void record_rarely(struct recorder *recorder, struct record_header header, const uint64_t *words,
		   unsigned count);

// Returns whether the memory that the thread maps now is the allocator's, and not the program's
// own.
bool recorder_is_in_allocator(const struct recorder *recorder);
// Notes the memory that a system call made inside the allocator took or gave back.
void record_allocator_syscall(struct recorder *recorder, uint64_t number, uint64_t old_break,
			      const uint64_t registers[GPR_COUNT]);
// These do so for the program's own calls. Like a free, an unmapping is recorded before it is
// made, since another thread may be given its addresses at once. `caller` is at the call's end.
void record_before_own_syscall(struct recorder *recorder, uint64_t number,
			       const uint64_t registers[GPR_COUNT]);
void record_own_syscall(struct recorder *recorder, uint64_t number, uint64_t old_break,
			const struct caller *caller);

void record_site(struct recorder *recorder, uint32_t id, uint32_t allocator,
		 const struct stack *stack);

// Finds or defines the site of a call; without `full_stack`, it has the caller's frame alone.
struct site host_site(struct recorder *recorder, uint32_t allocator, const struct caller *caller,
		      bool full_stack);
// Sleeps until the reader may have made room. Returns false if nobody reads any more.
bool host_wait_for_reader(struct recorder *recorder);
void host_alert_reader(struct recorder *recorder);
bool host_is_threaded(const struct recorder *recorder);
// Returns 0 if the address cannot be read.
uint64_t host_peek(struct recorder *recorder, uint64_t address);
// Lends at most a page of the target's words, which are 0 where they cannot be read. Changes take
// effect once the words are returned, at the latest.
uint64_t *host_borrow_words(struct recorder *recorder, uint64_t address, uint64_t count);
void host_return_words(struct recorder *recorder, uint64_t address, uint64_t count);
void host_block_begins(struct recorder *recorder, uint64_t block, uint64_t size, struct site site,
		       bool pooled);
struct ended_block host_block_ends(struct recorder *recorder, const struct active_call *call);
// Returns whether the accesses to the mapping will be counted.
bool host_mapping_begins(struct recorder *recorder, struct range range, struct site site);
void host_mapping_ends(struct recorder *recorder, struct range range);
