// What the supervisor, the translated code and the agent agree on: where everything lies in the
// target, and what it holds.
//
// All of it sits in a stretch of addresses that programs do not use, so each part grows in place
// and nothing is reserved ahead. From the base:
//
//	-2 MiB	struct agent			private
//	0	agent, code cache		a file that only the supervisor writes
//	2 GiB	channel file			shared
//	4 GiB	cell records			private
//	8 GiB	arena: tables, shadow		private
//	1 TiB	a 4 GiB stretch per thread	private
//
// Around a thread's GS base, upwards: accessor counters, shadow directory, struct agent_thread,
// cell counters.
#pragma once

#include <stddef.h>

#include "disasm/decode.h"
#include "tracer/agent/check_abi.h"
#include "tracer/agent/layout_abi.h"
#include "tracer/agent/offsets.h"
#include "tracer/agent/recorder/recorder.h"
#include "tracer/base/range.h"

#define GIB (UINT64_C(1) << 30)
#define CHANNEL_FILE_OFFSET (2 * GIB)
#define CELLS_OFFSET (4 * GIB)
#define ARENA_OFFSET (8 * GIB)
#define THREADS_OFFSET (1024 * GIB)
#define THREAD_STRIDE (4 * GIB)
#define MAX_CACHE_SIZE GIB

enum { MAX_THREADS = 8192, MAX_REGIONS = 1 << 20, MAX_FRAMES_KEPT = 16384, RED_ZONE = 128 };

static inline uint64_t gs_base_of(uint64_t base, uint32_t area)
{
	return base + THREADS_OFFSET + area * THREAD_STRIDE + GIB / 4;
}

// A tagged pc is a program counter with a context in its top byte: which copy of that code is
// meant.
enum code_context {
	CONTEXT_NATIVE, // The original.
	// Outside the allocator. r10 and r11 are ours; the program's lie in memory.
	CONTEXT_PROGRAM,
	CONTEXT_ALLOCATOR, // Inside it. Every register is the program's, and nothing is counted.
	CONTEXT_ENTERED, // As CONTEXT_ALLOCATOR, at an entry whose breakpoint has been handled.
};

enum { CONTEXT_SHIFT = 56 };

// With 5-level paging, user addresses fill all 56 bits, and the page for uprobes is at their end.
// So only two pages stand for the upper half: vsyscall's, and the last, where a wild call of -1
// goes.
static inline uint64_t pc_of(uint64_t tagged_pc)
{
	uint64_t pc = tagged_pc << 8 >> 8, page = pc >> 12;
	if (__builtin_expect(pc >> 55, false) && (page == 0xffffffff600 || page == 0xfffffffffff))
		return pc | UINT64_C(0xff) << CONTEXT_SHIFT;
	return pc;
}

static inline uint64_t tag_pc(uint64_t pc, enum code_context code_context)
{
	return pc << 8 >> 8 | (uint64_t)code_context << CONTEXT_SHIFT;
}

static inline enum code_context context_of(uint64_t tagged_pc)
{
	return tagged_pc >> CONTEXT_SHIFT;
}

static inline bool is_clone_call(uint64_t number)
{
	enum { CLONE = 56, FORK = 57, VFORK = 58, CLONE3 = 435 };
	return number == CLONE || number == FORK || number == VFORK || number == CLONE3;
}

// Where translated code can be entered.
struct entry {
	uint64_t tagged_pc;
	uint32_t offset;
	uint32_t region : 31;
	uint32_t is_return_site : 1;
};

struct cache_header {
	// The offset of a table of entries, plus the logarithm of its length in the low byte.
	uint32_t entries;
	uint8_t unused[4096 - 12];
	// The start of a robust mutex that the supervisor holds: the kernel marks it when that
	// dies.
	uint32_t lifeline[2];
};

static inline uint32_t entry_home(uint64_t tagged_pc, unsigned log_length)
{
	return tagged_pc * 0x9e3779b97f4a7c15 >> (64 - log_length);
}

struct cached_hook {
	struct hook hook;
	// The offset of a landing pad, and of code that runs the function as if it had no
	// breakpoint.
	uint32_t bypass;
	struct call_guard guard;
};

// A string instruction or a gather, which the agent counts after it has run.
struct counted_insn {
	struct memory_operand memory[2];
	struct gather vector;
	uint64_t pc;
	uint32_t accessor;
	uint32_t continuation;
	uint8_t length;
	uint8_t memory_count;
	bool is_gather;
	bool has_mask_register;
	bool address32;
};

// Added to the offset of a counted_insn that a signal has cut short.
enum { COUNT_UNFINISHED = 1 };
// Added to the offset of a log_pause, which takes the same way into the agent.
enum { COUNT_LOG = 2 };

// What the agent knows of a return address.
struct agent_rule {
	int32_t cfa_offset : 24;
	int32_t rbp_words : 8;
	uint32_t frame : 28;
	uint32_t kind : 3; // enum unwind_kind
	uint32_t watched : 1;
};

enum { NOT_CODE = (1 << 28) - 1 }; // As an unwind rule's frame.
#define EXACT_FRAME (UINT64_C(1) << 63) // In a frame key: the pc is no return address.

union packed_rule {
	uint64_t word;
	struct agent_rule rule;
};

union packed_unwound {
	uint64_t word;
	struct {
		uint32_t depth;
		bool truncated;
		bool watched;
	} unwound;
};

// The shadow maps an address to the counters of its cell, a (page, site) pair, in three steps.
// Bits 32-47 index the thread's directory; bits 12-31 index a table of pages. A page's entry is 0,
// or SHADOW_WHOLE_PAGE plus a value, or a pointer that bits 3-31 index to find a 32-bit value.
// A value is the offset of the counters from the GS base, plus flags. The directory holds 0, or
// what shadow_chunk_of() makes of a table's address.
#define SHADOW_WHOLE_PAGE (UINT64_C(1) << 63)
// This is added to a whole page whose value has no flags, and is in a group of cells.
#define SHADOW_IN_GROUP (UINT64_C(1) << 62)

enum {
	SHADOW_DIRECTORY_SIZE = 8 << 16,
	SHADOW_DIRECTORY = -THREAD_SIZE - SHADOW_DIRECTORY_SIZE, // From the GS base.
	SHADOW_FLAGS = 31,
	// A probe that finds no table is left with an index of the directory in place of a value.
	LOWEST_SHADOW_VALUE = 1 << 16,
};

// Each step of the walk gives the address of the next word to read. The agent and the supervisor
// both take them, and emit_probe() has the same in machine code.

static inline uint64_t shadow_chunk_at(uint64_t gs_base, uint64_t address)
{
	return gs_base + SHADOW_DIRECTORY + (uint16_t)(address >> 32) * sizeof(uint64_t);
}

// One addition of this both indexes the table and tells by the sign that there is one.
static inline uint64_t shadow_chunk_of(uint64_t table)
{
	return table ? table / sizeof(uint64_t) | UINT64_C(1) << 63 : 0;
}

static inline uint64_t shadow_entry_at(uint64_t chunk, uint64_t address)
{
	return (chunk + (uint32_t)address / HEAP_PAGE_SIZE) * sizeof(uint64_t);
}

// Otherwise the entry's low half is the value of the whole page.
static inline bool is_detailed(uint64_t page_entry)
{
	return (int64_t)page_entry > 0;
}

static inline uint64_t shadow_value_at(uint64_t page_entry, uint64_t address)
{
	return page_entry + (uint32_t)address / 8 * sizeof(uint32_t);
}

// Accesses of the two commonest widths need one addition, of ACCESS_WEIGHT. Any other width is a
// mix of the two whose weights, one of them negative, add up to that.
enum { ACCESS_WEIGHT = 4 };

struct weighted_count {
	int64_t of_eight;
	int64_t of_four;
};

struct cell_counters {
	struct weighted_count loads;
	struct weighted_count stores;
};

static inline struct weighted_count weigh_one(int width)
{
	return (struct weighted_count){ width - 4, 8 - width };
}

// A weighted count that is read between its two additions may be below zero.
static inline uint64_t weighted_accesses(struct weighted_count weighted)
{
	int64_t weight = (int64_t)((uint64_t)weighted.of_eight + weighted.of_four);
	return weight < 0 ? 0 : weight / ACCESS_WEIGHT;
}

static inline uint64_t weighted_bytes(struct weighted_count weighted)
{
	int64_t bytes = (int64_t)(2 * (uint64_t)weighted.of_eight + weighted.of_four);
	return bytes < 0 ? 0 : bytes;
}

enum { CELL_GROUP = 1024, CELL_SITE_BITS = 25 };

union cell_key {
	uint64_t word;
	struct {
		uint64_t page : 35; // Its number.
		uint64_t is_group : 1; // It stands for an aligned stretch of CELL_GROUP pages.
		uint64_t is_pooled : 1;
		uint64_t has_parent : 1;
		uint64_t is_mapping : 1; // The site mapped the page, and allocated no block.
		uint64_t site_plus_one : CELL_SITE_BITS; // 0 for no site.
	};
};

// Few cells have a parent or a discount, so the pages that hold those are seldom touched.
struct cell_records {
	union cell_key keys[CELL_GROUP];
	uint32_t parents[CELL_GROUP]; // The shadow values that the blocks cover up.
	uint64_t discounts[CELL_GROUP]; // Of all threads together; see discount_of().
};

// A forked child inherits discounts but no counts, so each has its generation's seed on top.
#define DISCOUNT_SEED_MASK (UINT64_C(0xffff) << 48)

static inline uint64_t discount_of(uint64_t word, uint64_t seed)
{
	return (word ^ seed) & DISCOUNT_SEED_MASK ? 0 : word & ~DISCOUNT_SEED_MASK;
}

static inline uint64_t string_discount(uint64_t count, unsigned width)
{
	return count - (count * width + BYTES_PER_HEAT - 1) / BYTES_PER_HEAT;
}

static inline int32_t accessor_offset(uint32_t accessor)
{
	return SHADOW_DIRECTORY - 8 * (int32_t)(accessor + 1);
}

// The code that counts for one accessor takes more than 64 bytes.
static inline uint64_t accessor_bytes_for(uint64_t cache_size)
{
	return cache_size / 8;
}

enum { MAX_CODE_SPANS = 64, MAX_OLD_HEAP_SPANS = 4096, MAX_SHADOW_CHUNKS = 256 };

struct code_spans {
	uint64_t count;
	struct range spans[MAX_CODE_SPANS];
};

// Read without a lock and written with it. The logarithm of its length is in the low bits.
struct table {
	uint64_t slots;
	uint64_t count;
};

struct table_slot {
	uint64_t key;
	uint64_t value;
};

enum { TABLE_LOG_MASK = 63 };

static inline uint64_t table_length(uint64_t packed)
{
	return packed ? UINT64_C(1) << (packed & TABLE_LOG_MASK) : 0;
}

struct agent_settings {
	uint32_t depth;
	uint64_t min_size;
	bool counts_accesses;
	bool watches_all; // There is no --watch.
	bool checks_accesses;
};

// What starts afresh in a forked child.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): what is only read has its own line.
struct agent_generation {
	uint64_t seed; // Of the hashes of sites, so that inherited ones are never found.
	struct table cells;
	struct table field_tables; // From field_table_key() to a field_table.
	struct table claims; // From a page to the claims on its lines; see lines.c.
	struct table shared_lines; // From line_key() to a group of blocks that were used together.
	uint32_t lock CACHE_ALIGNED;
	uint32_t site_count;
	uint32_t new_stack_count; // It counts the walks that found no site.
	uint32_t first_cell; // Earlier cells are inherited, and have no site.
	uint32_t next_field;
	uint32_t fields_end;
	bool has_lost_lines;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): laid out by page and cache line.
struct agent {
	// A fork wipes this page, so a child that the supervisor has not adopted records nothing.
	uint32_t supervised;
	bool owns_gs __attribute__((aligned(4096))); // All code runs from the cache.
	uint64_t threads_by_fs_address;
	uint64_t first_thread;
	uint64_t threads_end;
	uint64_t thread_stride;
	uint64_t jumps_in_words; // The address of `jumps`, divided by 8.
	uint64_t clone_returns[CLONE_STUB_COUNT]; // The pc that follows each stub's call.
	uint32_t clone_stubs_used;
	uint64_t memo_seed; // Changing it voids what threads remember of stacks.
	bool threaded;
	bool hides_rseq;
	bool counts_fields; // --layout
	bool tracks_lines; // With --layout, since the first thread was made.
	uint32_t spare_fields; // The field base of memory that has no table.
	struct agent_settings settings;
	uint64_t accessor_bytes;
	struct table unwind_rules;
	struct table sites;
	struct agent_generation generation CACHE_ALIGNED;
	uint32_t cell_count;
	uint32_t serials;
	bool is_field_area[MAX_FIELD_AREAS];
	uint64_t cell_capacity;
	uint64_t arena_used;
	uint64_t arena_size;
	bool jumps_ready;
	uint32_t chunk_count;
	struct {
		uint64_t index;
		uint64_t pages;
	} chunks[MAX_SHADOW_CHUNKS];
	struct code_spans code; // Covers every executable mapping that the supervisor knows of.
	struct range loader; // What this code maps belongs to modules, not to the program.
	uint32_t old_heap_count;
	bool old_heap_claimed;
	struct access_checks checks;
	struct range old_heap[MAX_OLD_HEAP_SPANS];
	uint8_t valid_regions[MAX_REGIONS / 8];
	uint64_t jump_trampoline; // Its address.
	// Entries by the low bits of a return address, or by the CRC of another target.
	uint64_t jumps[1 << 16];
	uint64_t threads_by_fs[1 << 16];
};

// Which words of the stack decided a walk from one stack pointer and pc; see stacks.c.
struct shape {
	uint64_t key;
	uint32_t seed; // A hash of its offsets.
	uint16_t start; // In the memo's `words`.
	uint8_t groups; // Its last offset is repeated to fill the last.
	bool uses_rbp; // The register's own value mattered too.
};

enum { SHAPE_GROUP = 4, MAX_SHAPE_WORDS = SHAPE_GROUP * UINT8_MAX };

struct stack_memo {
	uint32_t words_used;
	struct shape shapes[1024][2];
	uint16_t words[1 << 16]; // Offsets from the stack pointer, in words.
	struct known_stack {
		uint64_t hash;
		struct site site;
	} stacks[2048][2];
};

// Whenever the thread is about to leave the agent, `registers`, `flags` and `tagged_pc` are its
// state. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): likewise.
struct agent_thread {
	uint64_t registers[GPR_COUNT];
	uint64_t flags; // As lahf and seto leave them in ax.
	uint64_t target;
	uint64_t self;
	uint64_t spill;
	uint64_t return_pc; // For LEAVE_BY_LANDING.
	// The supervisor sets all from here to `signal_frame_pc` when it sends the thread in.
	uint32_t stop; // The supervisor wants it at its safepoint.
	uint32_t awaits_result; // The agent must see the end of this system call.
	uint64_t owed_mask; // Its signal mask while the supervisor has changed that; else 0.
	uint64_t tagged_pc;
	uint64_t program_gs;
	uint64_t signal_frame_pc; // Where a signal frame holds our address instead of the next:
	uint64_t pc_after_signal;
	uint64_t syscall_number;
	uint64_t old_break;
	uint64_t probed_address;
	uint64_t probed_cells[2]; // With --layout, the high half locates the field counter.
	uint64_t count_before;
	union {
		int32_t narrow[16];
		int64_t wide[8];
	} gather_indexes;
	uint8_t gather_masks[2][32]; // Before and after.
	uint64_t accessor_bytes; // How much of each kind of counter is mapped.
	uint64_t cell_bytes;
	uint32_t jump_misses;
	uint32_t next_cell;
	// Other threads read these as they look for their own.
	uint64_t fs CACHE_ALIGNED;
	uint32_t tid;
	uint32_t shares_fs;
	// The stack pointer of the innermost call. A jump or return below it needs only the table.
	uint64_t call_limit CACHE_ALIGNED;
	bool ends_quietly; // That call is an outermost free, whose end has nothing to record.
	struct inner_jump {
		uint64_t key; // A pc, or the offset of a cached_hook.
		uint64_t target;
	} inner_jumps[1 << INNER_JUMP_BITS] __attribute__((aligned(16))),
		hook_jumps[1 << HOOK_JUMP_BITS];
	struct recorder recorder;
	uint64_t held_signal[16]; // With `owed_mask`: a siginfo_t that it is yet to get, or zeros.
	uint32_t spare_count;
	uint32_t *spare_details[4096]; // From pages that one block has since covered.
	struct thread_checks checks;
	struct line_tracker lines;
	struct stack_memo memo;
	uint32_t frames[MAX_FRAMES_KEPT];
};

#define NO_FS 1 // As the `fs` of a thread that must be found by its tid.

#define THREAD_FIELD(field) ((int32_t)offsetof(struct agent_thread, field) - THREAD_SIZE)

enum trampoline {
#define TRAMPOLINE(name, label) name,
#include "tracer/agent/trampoline_list.h"
#undef TRAMPOLINE
};

#define CHECK_OFFSET(type, field, offset) \
	_Static_assert(offsetof(struct type, field) == (offset), #offset)

CHECK_OFFSET(agent, owns_gs, AGENT_OWNS_GS);
CHECK_OFFSET(agent, threads_by_fs_address, AGENT_THREADS_BY_FS);
CHECK_OFFSET(agent, first_thread, AGENT_FIRST_THREAD);
CHECK_OFFSET(agent, threads_end, AGENT_THREADS_END);
CHECK_OFFSET(agent, thread_stride, AGENT_THREAD_STRIDE);
CHECK_OFFSET(agent, jumps_in_words, AGENT_JUMPS_IN_WORDS);
CHECK_OFFSET(agent, clone_returns, AGENT_CLONE_RETURNS);
CHECK_OFFSET(agent_thread, owed_mask, THREAD_OWED_MASK);
CHECK_OFFSET(agent_thread, program_gs, THREAD_PROGRAM_GS);
CHECK_OFFSET(agent_thread, flags, THREAD_FLAGS);
CHECK_OFFSET(agent_thread, target, THREAD_TARGET);
CHECK_OFFSET(agent_thread, self, THREAD_SELF);
CHECK_OFFSET(agent_thread, return_pc, THREAD_RETURN_PC);
CHECK_OFFSET(agent_thread, fs, THREAD_FS);
CHECK_OFFSET(agent_thread, tid, THREAD_TID);
CHECK_OFFSET(agent_thread, shares_fs, THREAD_SHARES_FS);
CHECK_OFFSET(agent_thread, stop, THREAD_STOP);
CHECK_OFFSET(agent_thread, call_limit, THREAD_CALL_LIMIT);
CHECK_OFFSET(agent_thread, ends_quietly, THREAD_ENDS_QUIETLY);
CHECK_OFFSET(agent_thread, inner_jumps, THREAD_INNER_JUMPS);
CHECK_OFFSET(agent_thread, hook_jumps, THREAD_HOOK_JUMPS);
CHECK_OFFSET(agent_thread, recorder.stack.depth, THREAD_DEPTH);
CHECK_OFFSET(agent_thread, recorder.stack.calls, THREAD_CALLS);
CHECK_OFFSET(active_call, stack_pointer, CALL_STACK_POINTER);
CHECK_OFFSET(active_call, return_address, CALL_RETURN_ADDRESS);
CHECK_OFFSET(active_call, pointer, CALL_POINTER);
CHECK_OFFSET(active_call, size, CALL_SIZE);
CHECK_OFFSET(active_call, detail, CALL_DETAIL);
CHECK_OFFSET(cached_hook, hook.allocator, HOOK_ALLOCATOR);
CHECK_OFFSET(cached_hook, hook.role, HOOK_SIGNATURE);
CHECK_OFFSET(cached_hook, hook.kind, HOOK_SIGNATURE + 1);
CHECK_OFFSET(cached_hook, hook.form, HOOK_SIGNATURE + 2);
CHECK_OFFSET(cached_hook, bypass, HOOK_BYPASS);
_Static_assert(THREAD_SIZE % (16 << INNER_JUMP_BITS) == 0, "find_quick_target rounds down");
_Static_assert(sizeof(struct active_call) == CALL_LENGTH, "CALL_LENGTH");
_Static_assert(PLAIN_MALLOC == (ROLE_ALLOCATOR | KIND_MALLOC << 8 | FORM_PLAIN << 16) &&
		       PLAIN_FREE == (ROLE_ALLOCATOR | KIND_FREE << 8 | FORM_PLAIN << 16),
	       "signatures");
_Static_assert(sizeof(struct agent) <= AGENT_DATA_SIZE, "AGENT_DATA_SIZE");
_Static_assert(sizeof(struct agent_thread) + (128 << 10) <= THREAD_SIZE, "room for the stack");
_Static_assert(sizeof(struct field_counter) == sizeof(struct cell_counters) &&
		       sizeof(struct run_marks) == sizeof(struct cell_counters),
	       "they take the place of cells");
_Static_assert(sizeof(struct cell_counters) == SHADOW_FLAGS + 1, "flags below the offset");
