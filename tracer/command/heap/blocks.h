// The blocks of one address space, by address.
//
// A freed block stays until its address is reused or room is needed. That proves double frees, and
// spares the table a removal and an insertion whenever the allocator recycles an address.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/base/address_map.h"
#include "tracer/protocol/event.h"

enum block_state {
	BLOCK_ABSENT,
	BLOCK_LIVE,
	BLOCK_UNCOUNTED, // Allocated inside another allocator call.
	BLOCK_FREED,
};

struct block_record {
	uint64_t address;
	uint64_t size;
	uint32_t owner;
	uint32_t free_site; // Only when freed.
	enum block_state state;
	uint64_t birth; // In microseconds. Only blocks_add() and blocks_release() always give it.
};

// A record packs into a map value. From the top bit down:
//   live, small:      state:3 1:1 birth:33 owner:17 size:10
//   live, uncounted:  state:3 0:1 owner:28 size:32
//   freed:            state:3 0:1 owner:22 free_site:22 size:16
enum {
	MAX_OWNERS = 1 << 28,
	SMALL_SIZE_BITS = 10,
	SMALL_OWNER_BITS = 17,
	SMALL_BIRTH_BITS = 33,
	FREED_ID_BITS = 22,
	FREED_SIZE_BITS = 16,
	MAX_FREED_SIZE = (1 << FREED_SIZE_BITS) - 1,
};
#define PACKED_FREED (UINT64_C(1) << 63)
#define PACKED_UNCOUNTED (UINT64_C(1) << 62)
#define PACKED_LIVE (UINT64_C(1) << 61)
#define PACKED_SMALL (UINT64_C(1) << 60)
#define PACKED_ABSENT UINT64_C(1) // Only blocks_remember() stores this.
#define PACKED_ALLOCATED (PACKED_LIVE | PACKED_UNCOUNTED)

// Zeroed is empty.
struct blocks {
	struct address_map packed;
	size_t limit; // At this count, the freed blocks may be dropped.
	struct map huge_sizes; // Those that do not fit in 32 bits.
	struct map births; // Those of the live blocks that do not fit the small form.
	struct map freed_sizes; // Those of freed blocks that reach MAX_FREED_SIZE.
	size_t freed_count;
	// The latest freed blocks that were dropped to make room, as a circular buffer. NULL until
	// there is one.
	struct map_slot *dropped;
	size_t dropped_count; // Of all time.
	// If not NULL, it gets what each address held before its first change.
	struct blocks *earlier;
};

void blocks_clear(struct blocks *blocks);
// Stores the block, as absent unless it is allocated, if nothing is stored for its address yet.
void blocks_remember(struct blocks *blocks, struct block_record block);
// Adds an entry for an address that has none, and returns it. It may drop the freed blocks first.
uint64_t *blocks_new_entry(struct blocks *blocks, uint64_t address);
// Returns the latest block at `address` among those, or an absent one. Adds its effort to
// *slots_searched.
struct block_record blocks_find_dropped(const struct blocks *blocks, uint64_t address,
					uint64_t *slots_searched);
// Does nothing unless the block at `address` is freed.
void blocks_forget_freed(struct blocks *blocks, uint64_t address);

static inline bool is_small_block(struct block_record block)
{
	return !(block.size >> SMALL_SIZE_BITS | block.owner >> SMALL_OWNER_BITS |
		 block.birth >> SMALL_BIRTH_BITS);
}

static inline uint64_t pack_small_block(struct block_record block)
{
	return PACKED_LIVE | PACKED_SMALL |
	       (block.birth << SMALL_OWNER_BITS | block.owner) << SMALL_SIZE_BITS | block.size;
}

static inline struct block_record unpack_small_block(uint64_t address, uint64_t packed)
{
	return (struct block_record){ address, packed & ((1U << SMALL_SIZE_BITS) - 1),
				      (uint32_t)(packed >> SMALL_SIZE_BITS) &
					      ((1U << SMALL_OWNER_BITS) - 1),
				      .state = BLOCK_LIVE,
				      .birth = packed >> (SMALL_SIZE_BITS + SMALL_OWNER_BITS) &
					       ((UINT64_C(1) << SMALL_BIRTH_BITS) - 1) };
}

// The block's owner and `site` must fit in FREED_ID_BITS.
static inline void blocks_mark_freed(struct blocks *blocks, uint64_t *packed,
				     struct block_record block, uint32_t site)
{
	if (G_UNLIKELY(block.size >= MAX_FREED_SIZE))
		*map_insert(&blocks->freed_sizes, block.address) = block.size;
	*packed = PACKED_FREED | (uint64_t)block.owner << (FREED_SIZE_BITS + FREED_ID_BITS) |
		  (uint64_t)site << FREED_SIZE_BITS | MIN(block.size, MAX_FREED_SIZE);
	blocks->freed_count++;
}

static inline uint64_t *blocks_entry(struct blocks *blocks, uint64_t address)
{
	return address_map_find(&blocks->packed, address) ?: blocks_new_entry(blocks, address);
}

__attribute__((always_inline)) static inline struct block_record
blocks_unpack(const struct blocks *blocks, uint64_t address, uint64_t packed)
{
	struct block_record block = { .address = address };
	if (packed & PACKED_FREED) {
		uint32_t id_mask = (1U << FREED_ID_BITS) - 1;
		block.state = BLOCK_FREED;
		block.size = packed & MAX_FREED_SIZE;
		if (G_UNLIKELY(block.size == MAX_FREED_SIZE))
			block.size = *map_find(&blocks->freed_sizes, address);
		block.free_site = (uint32_t)(packed >> FREED_SIZE_BITS) & id_mask;
		block.owner = (uint32_t)(packed >> (FREED_SIZE_BITS + FREED_ID_BITS)) & id_mask;
	} else if (packed & PACKED_SMALL) {
		block = unpack_small_block(address, packed);
	} else if (packed & PACKED_ALLOCATED) {
		block.state = packed & PACKED_LIVE ? BLOCK_LIVE : BLOCK_UNCOUNTED;
		block.owner = (uint32_t)(packed >> 32) & (MAX_OWNERS - 1);
		block.size = (uint32_t)packed;
		if (G_UNLIKELY(block.size == UINT32_MAX))
			block.size = *map_find(&blocks->huge_sizes, address);
	}
	return block;
}

// Stores a live or uncounted block, and returns what was at its address.
struct block_record blocks_add(struct blocks *blocks, struct block_record block);
// Marks the block at `address` as freed by `site`, and returns what was there.
struct block_record blocks_release(struct blocks *blocks, uint64_t address, uint32_t site);

static inline struct block_record blocks_find(const struct blocks *blocks, uint64_t address)
{
	const uint64_t *packed = address_map_find(&blocks->packed, address);
	return blocks_unpack(blocks, address, packed ? *packed : 0);
}

// Visits the blocks in some states, in no order; see map_next(). `states` is a set of PACKED_
// flags.
static inline bool blocks_next(const struct blocks *blocks, uint64_t states,
			       struct map_cursor *cursor, struct block_record *ret)
{
	if (!address_map_next(&blocks->packed, states, cursor))
		return false;
	*ret = blocks_unpack(blocks, cursor->key, cursor->value);
	return true;
}
