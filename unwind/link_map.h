// Follows the list of libraries that glibc's dynamic loader keeps for debuggers in _r_debug.
#pragma once

#include <glib.h>

#include "unwind/maps.h"

// A zeroed cursor is at the start.
struct link_map_cursor {
	bool has_sought_list;
	bool is_adding; // The loader has announced that it will add libraries.
	uint64_t list; // This is the address of _r_debug, or 0.
	uint64_t last_entry; // The entries up to this one have been reported. It may be 0.
};

// Takes note of one call of the loader's hook. Returns an address in each library that has been
// added, as uint64_t, or NULL if anything else may have happened.
GArray *link_map_news(struct link_map_cursor *cursor, const struct maps *maps, int memory_fd);
