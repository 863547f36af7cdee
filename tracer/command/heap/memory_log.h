// What the model keeps of a process's RSS and of its own mappings.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

struct heap;

// Zeroed is empty.
struct memory_log {
	bool has_start;
	uint64_t start_parts[RSS_PART_COUNT];
	bool has_latest;
	struct memory_usage latest;
	// These were the heap's figures when `latest` was measured. It is out of date once they
	// differ.
	uint64_t allocations;
	uint64_t live_bytes;
	struct page_rows mapped_pages;
};

void memory_log_clear(struct memory_log *log);
bool memory_log_set_usage(struct heap *heap, const struct memory_usage *usage, GError **error);
void memory_log_set_pages(struct memory_log *log, struct page_rows pages);
// Returns NULL unless RSS has been measured since the heap last changed.
const struct memory_usage *memory_log_current(const struct heap *heap);
