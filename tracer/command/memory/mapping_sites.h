// Tells the program's mappings from those that the C library makes for its own ends.
#pragma once

#include "tracer/command/heap/catalog.h"
#include "tracer/command/memory/resident_pages.h"

// Returns PAGE_MAPPED for a site of the program's, and otherwise what its memory is for.
enum page_use mapping_site_use(struct catalog *catalog, const struct site_info *site);
