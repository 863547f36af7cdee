// What --check-accesses adds to abi.h: the poison, the guards of hooks, and the quarantine.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "disasm/decode.h"
#include "tracer/protocol/checked_calls.h"

// In this mode the shadow's directory leads to a bitmap, with a bit for each byte of its 4 GiB.
// The bit is set if the byte is poisoned: in a freed block, or beside a block. A probe reads 8
// bytes of the bitmap from an even place, which cover PROBE_REACH bytes from any address.
enum { PROBE_UNIT = 16, PROBE_REACH = 64 - PROBE_UNIT };

// One addition of this both indexes the bitmap and tells by the sign that there is one.
static inline uint64_t directory_entry_of(uint64_t bitmap)
{
	return bitmap ? bitmap / 2 | UINT64_C(1) << 63 : 0;
}

// Each block is made at least this much longer. With glibc's header, neighbours then lie as far
// apart as under memcheck. Nothing is added in front, so the program's pointers stay the
// allocator's own.
enum { BLOCK_PADDING = 56 };

// What a hook does about its call.
enum guard_action {
	GUARD_NONE, // The function leaves the work to another, or its allocator cannot be checked.
	GUARD_PLAIN, // It pads, moves or delays, as the function's kind requires.
	GUARD_PAGES, // Likewise, after rounding the size up to whole pages.
	GUARD_STRING, // It is strdup() or strndup(), and is replaced by a malloc and a copy.
	GUARD_STRING_N,
	GUARD_UNPADDED, // Its blocks cannot be checked.
	GUARD_USABLE_SIZE, // (pointer): it answers with the size that was requested.
	GUARD_GOOD_SIZE, // (size): it answers with its argument.
	GUARD_EXPAND, // (pointer, size): it refuses to grow the block.
};

struct call_guard {
	// The addresses of these two functions of the same allocator.
	uint64_t malloc;
	uint64_t free;
	uint8_t action; // enum guard_action
	uint8_t front; // This many bytes before each of the allocator's blocks are nobody's.
	bool frees_empty; // realloc(p, 0) gives no block.
};

enum { MAX_CHECKED_OPERANDS = 8 };

// What a probe stands for: the entry of a routine, or the operands of an instruction and of a few
// that follow it. Their addresses are in terms of the registers before the first.
struct checked_insn {
	uint64_t pc;
	uint32_t continuation;
	uint8_t memory_count;
	uint8_t routine_plus_one; // It is an index into `routines`, or 0.
	// If a mask chooses among elements of this size, it is in the thread's `gather_masks`.
	uint8_t masked_width;
	bool has_mask_register : 1;
	bool address32 : 1;
	bool is_in_libc : 1;
	uint8_t distances[MAX_CHECKED_OPERANDS]; // From `pc` to the instruction of each operand.
	struct memory_operand
		memory[MAX_CHECKED_OPERANDS]; // The cache holds only the first `memory_count`.
};

// Added to the offset of a checked_insn, which takes a counted_insn's way into the agent.
enum { COUNT_CHECK = 4 };

struct freed_block {
	uint64_t address;
	uint64_t size;
	union stamp allocation;
	union stamp release;
};

// Its blocks stay in place until they leave, since their records point at them.
struct freed_batch {
	struct freed_batch *next;
	uint64_t free; // The function that takes its blocks.
	uint64_t bytes;
	uint16_t count;
	uint16_t released;
	uint32_t unloads; // As when it was opened.
	struct freed_block blocks[63];
};

enum { MAX_POISON_CHUNKS = 4096 };

struct access_checks {
	uint32_t forks; // Since the exec.
	uint32_t unloads; // It counts the allocators that have been unloaded.
	bool has_unpadded_blocks; // So the bytes before a block may be another's.
	bool stops_padding; // Any block may now end with its arena.
	uint64_t largest_block;
	uint32_t busy_quarantines; // Those of so many threads have passed their least size.
	uint32_t chunk_count;
	struct {
		uint64_t index;
		uint64_t bitmap;
	} chunks[MAX_POISON_CHUNKS];
};

// A block as the agent knows it.
struct known_block {
	struct freed_block block;
	bool is_freed;
};

// Small blocks that have served their time are handed out again without the allocator. All those of
// a class have room for its largest size.
enum { CLASS_STEP = 16, CLASS_COUNT = 65, REUSABLE_PER_CLASS = 63 };

static inline uint64_t class_of(uint64_t size)
{
	return (size + CLASS_STEP - 1) / CLASS_STEP;
}

static inline uint64_t padded_size(uint64_t size)
{
	return class_of(size) * CLASS_STEP + BLOCK_PADDING;
}

struct reusable_blocks {
	uint64_t free; // These two are as in the batches that the blocks came from.
	uint32_t unloads;
	uint32_t bytes;
	uint8_t counts[CLASS_COUNT];
	uint64_t addresses[CLASS_COUNT][REUSABLE_PER_CLASS];
};

struct quarantine {
	struct freed_batch *filling;
	struct freed_batch *newest; // The full ones are queued from the oldest to this.
	struct freed_batch *oldest;
	struct freed_batch *emptying;
	struct freed_batch *spare;
	uint64_t queued_bytes;
	uint64_t limit; // Of those, as of the latest batch.
	bool is_busy;
};

struct thread_checks {
	uint64_t low_bits[64]; // Probes take their masks from here.
	uint32_t id; // The thread's, in the trace.
	bool has_joined;
	struct quarantine quarantine;
	// These wait for the site of the outermost call.
	uint64_t unstamped_block;
	struct freed_block *unstamped_release;
	uint64_t last_blamed; // The block of the latest finding.
	// A routine may pass its work on to another, which must not report it again.
	struct reported_call {
		uint64_t pc;
		uint64_t stack_pointer;
		uint64_t return_address;
		uint64_t blocks[2]; // That were read and written.
	} reported;
	struct reusable_blocks reusable;
};
