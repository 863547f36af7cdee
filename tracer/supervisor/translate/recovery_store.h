// The recovery records of all the code in a cache. They outnumber its instructions and are seldom
// read, so they are kept packed, in batches.
#pragma once

#include "tracer/supervisor/translate/output.h"

struct recovery_store {
	GArray *batches;
	GArray *steps;
};

void recovery_store_init(struct recovery_store *store);
void recovery_store_clear(struct recovery_store *store);

// Empties `recoveries`, which come after all earlier ones, into a new batch.
void recovery_store_add(struct recovery_store *store, GArray *recoveries);
// The original code of that batch, which is counted from 0, has moved by `distance`.
void recovery_store_move(struct recovery_store *store, uint32_t batch, uint64_t distance);
// Returns the batch that has the recovery record in force at `offset`, as an array of struct
// recovery. There must be one.
GArray *recovery_store_unpack(const struct recovery_store *store, uint32_t offset);
