// The part of a profile that says where a process's RSS is, and what it has mapped for itself.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/protocol/event.h"

struct heap;
struct profile;
struct profile_page;
struct profile_process;

// This holds the mappings that one stack has made.
struct profile_mapping {
	struct site_info stack; // It begins at the caller of mmap, mremap or brk.
	int64_t calls;
	int64_t live_bytes;
	int64_t resident_bytes;
	bool counted; // The rest was measured.
	int64_t loads;
	int64_t stores;
	struct profile_page *pages; // In order of address, and without sites.
	size_t page_count;
};

struct profile_memory {
	int64_t rss_at_start; // 0 if it was not measured.
	const uint64_t *parts_at_start; // NULL unless they were measured, as after an attach.
	// The rest is there only if `usage` is.
	const struct memory_usage *usage;
	int64_t rss;
	int64_t older_bytes; // Of the live part, what is in no block that we saw.
	const struct site_info *pinning_site; // Or NULL.
	struct profile_mapping *mappings; // The most resident first.
	size_t mapping_count;
};

// Fills process->memory. The process's accesses must be known to be counted or not.
void profile_add_memory(struct profile *profile, const struct heap *heap,
			struct profile_process *process);

// Returns the name that the JSON uses.
const char *rss_part_name(enum rss_part part);
