// Finds ways into a module's allocator that have no breakpoint: a list of names always lags behind.
#pragma once

#include <glib.h>

#include "tracer/allocators/descriptions.h"
#include "tracer/supervisor/survey/survey.h"

struct unseen_entry {
	char *name;
	bool is_export; // It matters only if another module uses it. Otherwise its own module does.
};

// `allocator` is the module's, or NULL if we have no description. Returns an array of struct
// unseen_entry, or NULL if there is none.
GArray *find_unseen_entries(struct module *module, const struct survey *survey,
			    const struct allocator_description *allocator);

// Returns whether `user` imports an exported entry, or holds its name to look it up with.
bool uses_unseen_entry(struct module *user, const struct unseen_entry *entry);
