// The pages of a process that count towards its RSS, with room to say what each is used for.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/base/map.h"
#include "tracer/protocol/event.h"
#include "tracer/protocol/snapshot.h"

enum page_use {
	PAGE_ABSENT,
	PAGE_UNKNOWN,
	PAGE_HEAP,
	PAGE_OLDER_HEAP, // It may hold blocks that we never saw.
	PAGE_MAPPED,
	PAGE_STACK,
	PAGE_FILE,
	PAGE_OTHER,
};

struct resident_page {
	uint16_t live_bytes : 13;
	uint16_t use : 3; // An enum page_use.
};

enum { PAGES_PER_TABLE = 512, TABLE_SPAN = PAGES_PER_TABLE * HEAP_PAGE_SIZE };

// Only stretches with a resident page have a table, so a sparse mapping costs little.
struct resident_pages {
	struct map table_numbers; // From address / TABLE_SPAN to an index in `tables`, plus one.
	GPtrArray *tables;
	GArray *spans; // The addresses that they cover, as a set of ranges.
};

// All resident pages begin as PAGE_UNKNOWN. Returns false if the process is gone.
bool resident_pages_read(struct resident_pages *pages, const struct snapshot *snapshot);
void resident_pages_clear(struct resident_pages *pages);

// Returns NULL unless the page is resident.
static inline struct resident_page *resident_page_at(const struct resident_pages *pages,
						     uint64_t address)
{
	const uint64_t *number = map_find(&pages->table_numbers, address / TABLE_SPAN);
	if (!number)
		return NULL;
	struct resident_page *table = pages->tables->pdata[*number - 1];
	struct resident_page *page = &table[address % TABLE_SPAN / HEAP_PAGE_SIZE];
	return page->use == PAGE_ABSENT ? NULL : page;
}

// A walk begins with `rest` alone.
struct page_walk {
	struct range rest;
	struct resident_page *page;
	struct range part; // Of the range, on this page.
};

// Visits the resident pages that a range touches, in order of address.
bool resident_pages_next(const struct resident_pages *pages, struct page_walk *walk);

// Gives `use` to the pages of the range that have none yet.
void resident_pages_claim(struct resident_pages *pages, struct range range, enum page_use use);
