// The blocks of allocators named with --allocator. Unlike others they nest, even at one address,
// and end with the block around them, so they are kept in order.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/heap/blocks.h"

struct pools;

// This function is told of each live block that ends without a call of its own.
typedef void pools_evicted(void *context, const struct block_record *block);

struct pools *pools_new(pools_evicted *evicted, void *context);
void pools_free(struct pools *pools);

// Evicts the blocks in the way, which a pool that was reset has handed out again. A live block of
// another `allocator` that holds all of the new one stays: that is a pool within a pool.
void pools_add(struct pools *pools, struct block_record block, uint32_t allocator);
// Marks the innermost block at `address` as freed by `site`, evicts those inside it, and returns
// what was there.
struct block_record pools_release(struct pools *pools, uint64_t address, uint32_t site);
// Evicts the blocks that begin in this memory.
void pools_evict(struct pools *pools, uint64_t address, uint64_t size);

// Appends the struct block_record of every state, by address and outermost first.
void pools_list(const struct pools *pools, GArray *records);
