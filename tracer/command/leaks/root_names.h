// Sorts the pointers in the roots by who keeps them, and names each keeper: a variable, a function
// on a thread's stack, or a mapping.
#pragma once

#include "tracer/command/leaks/marking.h"

struct root_names;

struct root_names *root_names_new(const struct check *check);
void root_names_free(struct root_names *names);

// Returns the number of the root that has a pointer to a block of `site` at `place`; see
// pointer_graph.h. Places are best asked for in order.
uint32_t root_at(struct root_names *names, uint64_t place, uint32_t site);
// Returns a root that is known by an interned name alone.
uint32_t named_root(struct root_names *names, enum root_kind kind, const char *name);
// Returns the root for the blocks that the runtime keeps.
uint32_t runtime_root(struct root_names *names);

uint32_t root_count(const struct root_names *names);
enum root_kind root_kind_of(const struct root_names *names, uint32_t root);
// Returns whether it is a variable that has a symbol, and is not the system's.
bool root_is_own_variable(const struct root_names *names, uint32_t root);
// This is the costly part. The name lives as long as the catalog.
const char *root_name(struct root_names *names, uint32_t number);
