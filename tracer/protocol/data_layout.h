// What --layout measures: the accesses to each offset of a site's blocks, and the cache lines that
// threads contend for. An event holds all of it so far, and replaces the previous one.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum access_role { BY_LOAD, BY_STORE, BY_WIDE_ACCESS, ACCESS_ROLE_COUNT };

// The accesses whose first byte is at one offset.
struct field {
	uint32_t offset;
	uint32_t widest_load; // In bytes.
	uint32_t widest_store;
	uint32_t frames[ACCESS_ROLE_COUNT]; // An instruction for each role, or NO_ID.
	uint64_t loads;
	uint64_t stores;
};

// A member of the structure that debug information finds in a site's blocks.
struct named_member {
	uint32_t offset;
	uint32_t size;
	const char *name;
};

// The supervisor sends one for each of a site's tables, without stride, type or members. The
// command folds those into one, and only that is recorded.
struct site_fields {
	uint32_t site;
	uint32_t period; // If not 0, the offsets are remainders of it, from far into large blocks.
	uint32_t stride; // If not 0, the blocks are arrays, and the offsets are within an element.
	uint32_t origin; // The offset of an array's first element.
	const char *type; // Or NULL.
	const struct named_member *members; // In order of offset, as are the fields.
	size_t member_count;
	const struct field *fields;
	size_t field_count;
	uint64_t distant_loads; // Before an array, or far into a large block that is none.
	uint64_t distant_stores;
};

// One thread's use of one block's part of a line. Masks have a bit for each byte of the line.
struct line_user {
	uint32_t thread;
	uint32_t site; // NO_ID for memory that is in no known block.
	// The offset in the block of the line's first byte, or a number with the same remainders.
	int32_t line_offset;
	uint32_t frames[BY_STORE + 1]; // A typical instruction for each, or NO_ID.
	uint64_t offsets; // Where accesses began.
	uint64_t used;
	uint64_t stored;
	uint64_t loads;
	uint64_t stores;
};

struct shared_line {
	uint64_t address;
	bool is_true; // Two threads used the same byte of one block.
	const struct line_user *users; // By thread.
	size_t user_count;
};

struct data_layout {
	const struct site_fields *sites;
	size_t site_count;
	const struct shared_line *lines; // The busiest first.
	size_t line_count;
};
