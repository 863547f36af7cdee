// Finds the module behind a mapping, for maps.c.
#pragma once

#include "unwind/maps.h"

// This is what it takes to find the files of a live process.
struct module_source {
	pid_t tid;
	int memory_fd;
};

// `code` is an executable mapping. `header` is the nearest one, at or before it, that maps the
// start of the same file, or NULL. The cache keeps the module. Returns NULL if there is none.
struct module *module_cache_get(struct module_cache *cache, const struct module_source *source,
				const struct mapping *code, const struct mapping *header);
