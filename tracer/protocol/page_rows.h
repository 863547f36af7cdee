// The access counts of (page, site) pairs, packed to about a sixth of their size.
//
// A busy heap has millions, and the supervisor, the inbox and the model each hold them all. A row
// has the same bytes as in a trace file, so it cannot change without that format.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

struct access_counts {
	uint64_t loads;
	uint64_t stores;
	uint64_t bytes_loaded;
	uint64_t bytes_stored;
};

struct page_accesses {
	uint64_t page; // Its address.
	uint32_t site; // NO_ID for memory from before an attach or a fork.
	struct access_counts counts;
};

// Begin with an empty string, which stays the caller's.
struct page_packer {
	GString *bytes;
	size_t count;
	uint64_t last_page;
};

void page_rows_add(struct page_packer *packer, struct page_accesses row);
// Valid until the next addition.
struct page_rows page_rows_of(const struct page_packer *packer);

// Begin with `rest` alone.
struct page_cursor {
	struct page_rows rest;
	struct page_accesses row;
};

bool page_rows_next(struct page_cursor *cursor);
