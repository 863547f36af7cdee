// A set of addresses, kept as disjoint ranges.
#pragma once

#include <glib.h>

#include "tracer/protocol/snapshot.h"

GTree *range_set_create(void);
void range_set_add(GTree *set, struct range range);
void range_set_remove(GTree *set, struct range range);
// An array of struct range, in order of address.
GArray *range_set_list(GTree *set);
