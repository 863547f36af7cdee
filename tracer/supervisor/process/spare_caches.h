// Keeps the code caches of processes that have ended, for later runs of the same program.
#pragma once

#include "tracer/supervisor/process/state.h"

// Names the program and the privileges of a stopped thread's process. The caller frees it.
char *spare_cache_key(struct thread *thread);
// Takes a reference to the cache of a process that has ended, or has left it.
void spare_cache_offer(struct supervisor *supervisor, const char *key, struct cache *cache);
// Returns NULL if there is none. The cache needs cache_move_to() before it is used.
struct cache *spare_cache_take(struct supervisor *supervisor, const char *key);
