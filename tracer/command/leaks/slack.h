// The bytes that an allocator gives beyond those that were asked for. A program that has asked
// malloc_usable_size() may keep pointers there. Any other program has only stale ones there.
#pragma once

#include "tracer/command/leaks/block_index.h"
#include "tracer/command/leaks/target.h"

struct slack_rule {
	bool is_used;
	// Where the allocator is unknown, it may be a wrapper of glibc's, and both apply.
	bool by_header;
	unsigned classes_per_doubling; // 0 if the size is not told by size classes.
};

struct slack_rule slack_rule_of(const struct target *target);
// How much of the block the program may have written. Blocks are best asked for in order.
uint64_t usable_size(struct slack_rule rule, struct scanner *scanner,
		     const struct indexed_block *block);
