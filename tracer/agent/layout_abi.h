// What --layout adds to abi.h: counters for each offset in a site's blocks, and for each thread's
// use of a cache line.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Each shadow value has two companions: the block's field base and its serial number. The base and
// an address give the number of a field counter; see field_at().
enum {
	SHADOW_PAGE_TABLE_SIZE = 8 << 20,
	BASE_DISTANCE = 2048, // From a value for 8 bytes.
	SERIAL_DISTANCE = 4100,
	// From a page's entry to the place from which those distances count.
	PAGE_COMPANIONS = SHADOW_PAGE_TABLE_SIZE - BASE_DISTANCE,
};

// Field counters take the place of cells, a whole area at a time. The first half of an area holds
// field counters, and the second the run marks of the same offsets.
enum { FIELDS_PER_AREA = 1 << 16, CELLS_PER_AREA = 2 * FIELDS_PER_AREA, MAX_FIELD_AREAS = 768 };

// The accessors are the latest ones, plus one. A wide access seldom means one member, so it is kept
// apart and does not displace those that do.
struct field_counter {
	uint64_t loads;
	uint64_t stores;
	uint32_t load_accessor;
	uint32_t store_accessor;
	uint32_t wide_accessor;
	uint16_t load_widths; // The bitwise or of width_bit(), but probes leave out that of one
			      // byte.
	uint16_t store_widths;
};

// A string instruction adds one where its run begins, and takes it away just past the end.
struct run_marks {
	uint32_t by_width[2][4]; // Loads and then stores, by the logarithm of the element's size.
};

// A width that is no power of two counts as the next one.
static inline uint16_t width_bit(unsigned width)
{
	return width <= 1 ? 1 : 2 << (31 - __builtin_clz(width - 1));
}

// The sum is one of 16 bits, so even a stale base stays within its area, whatever the address.
static inline uint32_t field_at(uint32_t base, uint64_t address)
{
	return (base & -FIELDS_PER_AREA) | (uint16_t)(base + address);
}

// The low three bits go on top, so that the counters of aligned words lie side by side.
static inline uint32_t field_cell(uint32_t field)
{
	return (field & ~0xffffU) | (field & 7) << 13 | (field & 0xffff) >> 3;
}

// A site has a table for each power of two up to LARGEST_UNFOLDED. A larger block uses the table of
// HEAD_SIZE for its first two pages. The rest of it is counted modulo a period, which is a multiple
// of every likely size of an element.
enum { HEAD_SIZE = 8192, LARGEST_UNFOLDED = 16384, FOLDED_TABLE = 15, TABLES_PER_SITE = 17 };

union field_table {
	uint64_t word;
	struct {
		uint32_t first; // The field of offset 0.
		uint16_t length;
		uint16_t period; // 0 unless it is folded.
	};
};

// `kind` is the logarithm of the table's size, or FOLDED_TABLE. It is at least 3.
static inline uint64_t field_table_key(uint32_t site, unsigned kind)
{
	return (uint64_t)site * TABLES_PER_SITE + kind;
}

// Once a process has threads, probes also append to a log, which the agent sums by line.
enum { LINE_SIZE = 64, LOG_LENGTH = 512 };

// The lines of the program's own mappings are not followed. Only their field base is odd.
enum { BASE_OF_MAPPING = 1 };

union access_kind {
	uint32_t word;
	struct {
		uint32_t load : 1;
		uint32_t store : 1;
		uint32_t last_byte : 6; // The width less one, up to a line.
		uint32_t accessor : 24;
	};
};

struct logged_access {
	uint64_t address;
	uint32_t base;
	uint32_t serial; // 0 for a block from before the first thread.
	union access_kind kind;
};

// One thread's use of one block's part of a line. Masks have a bit for each byte of the line.
struct line_use {
	uint64_t address; // Of the first access.
	uint32_t base;
	uint32_t serial;
	uint32_t thread;
	uint64_t offsets; // Where accesses began.
	uint64_t used;
	uint64_t counts[2]; // Loads and stores.
	uint64_t stored;
	// A log is summed some time after it is written, so these times are bounds.
	uint64_t last_stored_after;
	uint64_t first_used_by;
	uint32_t accessors[2]; // A typical load and a typical store, plus one.
};

// A thread with fewer accesses to a line, or fewer stores, has cost the others too little to count.
enum { BUSY_ACCESSES = 256, BUSY_STORES = 128 };

struct line_tracker {
	uint64_t seed; // Of the generation that the uses belong to.
	uint64_t uses; // An array, which its indexes follow; see lines.c.
	uint32_t count;
	uint32_t capacity;
	uint32_t thread;
	uint32_t next_serial;
	uint64_t log_began;
	uint64_t log_used; // In bytes.
	struct logged_access log[LOG_LENGTH + 2]; // An instruction may have two operands.
};

// Where a thread goes on after its full log has been summed.
struct log_pause {
	uint64_t pc;
	uint32_t continuation;
};

// Never 0 or 1, which a table keeps for itself.
static inline uint64_t line_key(uint64_t address, uint32_t serial)
{
	uint64_t hash = (address / LINE_SIZE + serial * UINT64_C(0xd6e8feb86659fd93)) *
			UINT64_C(0x9e3779b97f4a7c15);
	hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return (hash >> 32 | hash << 32) | UINT64_C(1) << 32;
}

static inline bool is_use_of(const struct line_use *use, const struct logged_access *access,
			     uint32_t thread)
{
	return (use->address ^ access->address) < LINE_SIZE && use->thread == thread &&
	       (use->base | (uint64_t)use->serial << 32) ==
		       (access->base | (uint64_t)access->serial << 32);
}

// Returns whether the count has passed a power of two. Its accessor is sampled then.
static inline bool add_to_count(struct line_use *use, bool store, uint64_t count, uint32_t accessor)
{
	uint64_t before = use->counts[store];
	use->counts[store] += count;
	if (__builtin_expect((before ^ use->counts[store]) <= before, true))
		return false;
	use->accessors[store] = accessor + 1;
	return true;
}

// Returns the mask of the bytes that `count` adjacent accesses use.
static inline uint64_t mark_bytes(struct line_use *use, const struct logged_access *access,
				  uint64_t count)
{
	uint64_t start = UINT64_C(1) << access->address % LINE_SIZE,
		 width = access->kind.last_byte + 1;
	uint64_t bytes = (start << (count * width - 1) << 1) - start;
	use->used |= bytes;
	use->offsets |= count == 1 ? start : bytes & UINT64_MAX / ((1U << width) - 1) * start;
	return bytes;
}

// Adds `count` adjacent accesses, made after `time`. Returns whether a count passed a power of two.
static inline bool add_to_use(struct line_use *use, const struct logged_access *access,
			      uint64_t count, uint64_t time)
{
	union access_kind kind = access->kind;
	uint64_t bytes = mark_bytes(use, access, count);
	bool doubled = kind.load && add_to_count(use, false, count, kind.accessor);
	if (!kind.store)
		return doubled;
	use->stored |= bytes;
	use->last_stored_after = time;
	return add_to_count(use, true, count, kind.accessor) || doubled;
}

static inline bool is_busy(const struct line_use *use)
{
	return use->counts[0] + use->counts[1] >= BUSY_ACCESSES;
}
