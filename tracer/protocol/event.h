// The one stream that traps, rings and trace files all yield, and that all analysis consumes.
//
// Every id is defined by an event before its first use. Allocator, module, frame, process and
// thread ids count up from 0 across the whole trace; site ids count up from 0 in each process.
// What an event points at lives only for the call that delivers it. Strings may hold any bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "disasm/instruction_bytes.h"
#include "tracer/protocol/allocator_kind.h"
#include "tracer/protocol/data_layout.h"
#include "tracer/protocol/verdict.h"
#include "unwind/symbolize.h"

#define NO_ID UINT32_MAX

enum { HEAP_PAGE_SIZE = 4096 };
enum { MAX_DEPTH = 16384, MAX_EXIT_CODE = 255 };

enum trace_mode { MODE_WATCH, MODE_BREAKPOINT_ONLY, MODE_NO_AGENT, MODE_CHECK_ACCESSES };

struct trace_info {
	uint64_t wall_clock; // Nanoseconds since the epoch at time 0.
	const char *host;
};

struct module_info {
	uint32_t id;
	const char *path;
	const char *build_id; // Hex, or "".
	struct module *file; // To symbolize with; take a reference. NULL when read from a trace.
	// Filled when read from a trace. Otherwise NULL: ask catalog_module_suppressions().
	const char *suppressions;
};

struct allocator_info {
	uint32_t id;
	uint32_t module;
	const char *name; // "malloc", "operator new[]".
	const char *symbol; // Mangled.
	enum allocator_kind kind;
	enum allocator_family family;
};

// A live run defines this first. It is never hooked: its sites are those of the program's own
// mappings, and begin inside the function that made the system call.
enum { MAPPING_ALLOCATOR = 0 };

// A frame outside any module comes again, with the same id, if its name is learnt later.
struct frame_info {
	uint32_t id;
	uint32_t module; // NO_ID outside any module; `offset` is then the address.
	uint64_t offset;
	bool exact; // The instruction itself, not a return address.
	// Filled when read from a trace. Otherwise empty: symbolize on demand.
	const struct location *locations;
	uint32_t location_count;
};

// Returns an offset inside the call itself: the return address may belong to the next line.
static inline uint64_t frame_instruction(const struct frame_info *frame)
{
	return frame->offset - !frame->exact;
}

enum process_origin { ORIGIN_EXEC, ORIGIN_FORK, ORIGIN_ATTACH };

// One address space. Unless it began with an exec, it holds blocks that we never saw.
struct process_info {
	uint32_t id;
	pid_t pid;
	uint64_t time;
	enum process_origin origin;
	enum trace_mode mode;
	bool selective; // --watch or --min-size: a site without accesses may not have been watched.
	const char *command; // The arguments, each ended by a NUL.
	uint32_t command_size;
	pid_t parent_pid; // 0 for the first process of a trace.
	bool forked_alone; // It was forked by a process that had no other thread.
	uint64_t rss; // Resident bytes, without the tracer's own; 0 if they were not measured.
	bool skips_leak_check; // --no-leak-check
};

struct image_info {
	uint32_t module;
	uint64_t bias;
	uint64_t start;
	uint64_t end;
};

// Comes again, with the same id, when the name changes.
struct thread_info {
	uint32_t id;
	pid_t tid;
	const char *name;
};

// One allocator function and one stack, innermost first. The site of a free has only the caller,
// unless the call looked wrong. Two ids may describe the same site.
struct site_info {
	uint32_t id;
	uint32_t allocator;
	const uint32_t *frames;
	uint32_t depth;
	bool truncated;
};

enum call_type {
	// An outermost call. A free comes as it begins, every other call as it returns.
	CALL_OUTERMOST,
	// A realloc of `pointer` has begun, and until its CALL_OUTERMOST comes another thread may
	// be given that address. Left out while the process has one thread.
	CALL_RESIZING,
	// Made inside another allocator call, and not simply passed on by it: an exception object,
	// a pool's chunk, the work of a new-handler. Such an allocation is not counted, and its
	// free is neither unknown nor an error. Such a free counts if it names a counted block.
	CALL_NESTED,
	// A call on `pointer` was ended by a fatal signal. It repeats a free, or stands for a
	// realloc that never returned, with the full stack as its site.
	CALL_FATAL,
	// A change to an arena; see enum arena_operation.
	CALL_ARENA,
	// Inside its own call, an allocator got `size` bytes at `detail` from another one, to cut
	// blocks from. They are no block themselves, and their free is neither unknown nor an
	// error.
	CALL_CHUNK,
	CALL_TYPE_COUNT,
};

// A failed call has `result` 0. So has realloc(p, 0) when it frees p.
struct call {
	uint64_t time; // Nanoseconds since the trace began; never decreases within a process.
	uint64_t pointer; // The block to free or resize.
	uint64_t result;
	uint64_t size; // Bytes requested in all.
	uint64_t detail; // The element count of calloc and reallocarray, or the alignment.
	uint32_t site;
	uint32_t thread;
	enum call_type type;
};

struct call_batch {
	const struct call *calls;
	size_t count;
};

// See page_rows.h.
struct page_rows {
	const uint8_t *bytes;
	size_t size;
	size_t count;
};

struct accessor {
	uint32_t frame;
	uint64_t loads;
	uint64_t stores;
	struct instruction_bytes instruction;
	uint64_t discount;
};

// A string instruction counts an access for each element, but works on many at once. So rankings go
// by heat: the accesses, less a discount that leaves one for every BYTES_PER_HEAT that it covers.
enum { BYTES_PER_HEAT = 32 };

struct page_discount {
	uint64_t page;
	uint64_t discount;
	uint32_t site;
};

// All accesses so far: it replaces the previous one. Entries with equal keys add up.
struct accesses {
	struct page_rows pages;
	const struct accessor *accessors;
	size_t accessor_count;
	struct page_rows mapped_pages; // Of the program's own mappings.
	const struct page_discount *discounts; // Of `pages`.
	size_t discount_count;
};

enum { MAX_HEAT_RUN = 512 };

// Adjacent pages of about the same heat.
struct heat_run {
	uint64_t page; // The address of the first.
	uint64_t heat; // Of them all.
	uint32_t count;
};

// The heap pages that were accessed since the previous span, which ends where this one begins.
struct heat_span {
	uint64_t time;
	const struct heat_run *runs; // In order of address.
	size_t run_count;
};

enum rss_part { RSS_LIVE, RSS_FREE, RSS_MAPPED, RSS_STACKS, RSS_FILES, RSS_OTHER, RSS_PART_COUNT };

#define MAX_RSS (UINT64_C(1) << 56)

// What one site of MAPPING_ALLOCATOR has mapped.
struct mapping_group {
	uint32_t site;
	uint64_t calls;
	uint64_t live_bytes;
	uint64_t resident_bytes;
	bool counted; // The accesses to all its mappings were.
};

// Where a process's RSS is. It holds until the process's next call.
struct memory_usage {
	bool at_start; // It was measured just after an attach, and only the parts matter.
	uint64_t parts[RSS_PART_COUNT];
	uint64_t seen_bytes; // Of the live part, what is in blocks that we saw allocated.
	uint64_t heap_bytes; // The pages that are the allocator's or hold a block.
	const struct mapping_group *groups;
	size_t group_count;
	// The rest tells why the free part is kept.
	uint64_t free_page_bytes; // On pages without a live byte.
	bool is_glibc;
	uint32_t thread_arenas; // Those with much free memory.
	uint64_t thread_arena_free_bytes;
	uint32_t pinning_site; // Its blocks have the most empty pages just below them.
	uint64_t pinned_bytes; // Those pages; 0 if there is no such site.
};

// A signal that the process's own fault raised has ended it.
struct crash_info {
	int signal;
	uint32_t thread;
	bool has_address;
	uint64_t address;
	bool is_stack_overflow;
	struct site_info stack; // It has no id and no allocator.
};

// A call on a block, which an ancestor of the process may have made.
struct block_call {
	uint32_t site; // NO_ID if it is not known, and then so is the thread.
	uint32_t thread;
	uint32_t forks; // The site is that of the process so many forks back.
};

// With --check-accesses: the process has touched a freed block, or the bytes beside a block.
struct bad_access {
	uint32_t thread;
	uint32_t site; // Its allocator is MAPPING_ALLOCATOR.
	// A routine or a system call is judged as a whole, from the first wrong byte on.
	uint64_t address;
	uint64_t size;
	bool store;
	const char *call; // The name of that, or NULL. A routine is not on the site's stack.
	bool is_system_call;
	uint64_t block;
	uint64_t block_size;
	bool is_freed;
	struct block_call allocation;
	struct block_call release;
};

enum end_kind { END_RUNNING, END_EXIT, END_SIGNAL, END_EXEC, END_DETACHED };

struct process_end {
	uint64_t time;
	enum end_kind kind;
	int code; // The exit code or the signal.
};

struct note {
	const char *text; // Plain words on what makes the report incomplete.
	bool blind; // Allocations may have gone unseen, so no all-clear may be given.
	bool misses_frees; // Frees may have too, so nothing is certainly lost or freed twice.
	bool misses_accesses; // --check-accesses has had to leave some blocks unchecked.
	bool voids_verdict; // A leak check has failed, and no earlier one may stand in for it.
};

enum event_type {
	EVENT_TRACE, // First, and once.
	EVENT_MODULE,
	EVENT_ALLOCATOR,
	EVENT_FRAME,
	EVENT_PROCESS,
	EVENT_REPORT, // An interim report is due; the trace has run until `time`.
	// The rest belong to `event.process`.
	EVENT_IMAGE, // A module was loaded.
	EVENT_HOOKED, // Calls of allocator `hooked` are seen from now on.
	EVENT_THREAD,
	EVENT_SITE,
	EVENT_CALLS,
	EVENT_ACCESSES,
	EVENT_VERDICT,
	EVENT_NOTE,
	EVENT_END,
	EVENT_MEMORY,
	EVENT_CRASH,
	EVENT_LAYOUT,
	EVENT_HEAT,
	EVENT_BAD_ACCESS,
	// Trace files hold these values, so a new event goes here, and gets a row in event_codec.c.
	EVENT_TYPE_COUNT,
};

struct event {
	enum event_type type;
	uint32_t process;
	union {
		struct trace_info trace;
		struct module_info module;
		struct allocator_info allocator;
		struct frame_info frame;
		struct process_info started;
		uint64_t time;
		struct image_info image;
		uint32_t hooked;
		struct thread_info thread;
		struct site_info site;
		struct call_batch calls;
		struct accesses accesses;
		struct verdict verdict;
		struct note note;
		struct process_end end;
		struct memory_usage memory;
		struct crash_info crash;
		struct data_layout layout;
		struct heat_span heat;
		struct bad_access bad_access;
	};
};
