// The marks of all the code in a cache. They outnumber its instructions and are seldom read, so
// they are kept packed, in batches.
#pragma once

#include "tracer/supervisor/translate/output.h"

struct mark_store {
	GArray *batches;
	GArray *steps;
};

void mark_store_init(struct mark_store *store);
void mark_store_clear(struct mark_store *store);

// Empties `marks`, which come after all earlier ones, into a new batch.
void mark_store_add(struct mark_store *store, GArray *marks);
// The batch that has the mark in force at `offset`, as an array of struct mark. There must be one.
GArray *mark_store_unpack(const struct mark_store *store, uint32_t offset);
