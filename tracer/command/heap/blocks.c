// Changes the table of blocks in the general case. The header has the parts of the fast paths.
#include "tracer/command/heap/blocks.h"

// A table this small stays in the processor's cache, so it may as well remember freed blocks.
enum { ALWAYS_REMEMBERED = 1 << 15 };
// Only a bad free looks among the dropped blocks, so they need no index.
enum { MAX_DROPPED = 1 << 19 };

void blocks_clear(struct blocks *blocks)
{
	address_map_clear(&blocks->packed);
	blocks->limit = 0;
	map_clear(&blocks->huge_sizes);
	map_clear(&blocks->births);
	map_clear(&blocks->freed_sizes);
	g_clear_pointer(&blocks->dropped, g_free);
	blocks->dropped_count = 0;
	blocks->freed_count = 0;
}

static void drop_freed(struct blocks *blocks)
{
	blocks->dropped = blocks->dropped ?: g_new(struct map_slot, MAX_DROPPED);
	for (struct map_cursor entry = { 0 };
	     address_map_next(&blocks->packed, PACKED_FREED, &entry);)
		blocks->dropped[blocks->dropped_count++ % MAX_DROPPED] =
			(struct map_slot){ entry.key + 1, entry.value };
	address_map_remove_flagged(&blocks->packed, PACKED_FREED);
	blocks->freed_count = 0;
}

uint64_t *blocks_new_entry(struct blocks *blocks, uint64_t address)
{
	if (blocks->packed.count >= MAX(blocks->limit, ALWAYS_REMEMBERED)) {
		if (blocks->freed_count >= blocks->packed.count / 4)
			drop_freed(blocks);
		blocks->limit = MAX(blocks->limit, blocks->packed.count / 2 * 3);
	}
	return address_map_add(&blocks->packed, address);
}

// Returns the birth of a live block that is about to leave the table, and forgets it.
static uint64_t take_birth(struct blocks *blocks, uint64_t address, uint64_t packed)
{
	if (packed & PACKED_SMALL)
		return unpack_small_block(address, packed).birth;
	const uint64_t *found = map_find(&blocks->births, address);
	uint64_t birth = found ? *found : 0;
	map_remove(&blocks->births, address);
	return birth;
}

struct block_record blocks_add(struct blocks *blocks, struct block_record block)
{
	uint64_t *packed = blocks_entry(blocks, block.address);
	struct block_record previous = blocks_unpack(blocks, block.address, *packed);
	if (blocks->earlier)
		blocks_remember(blocks->earlier, previous);
	blocks->freed_count -= previous.state == BLOCK_FREED;
	if (previous.state == BLOCK_LIVE)
		previous.birth = take_birth(blocks, block.address, *packed);
	if (block.state == BLOCK_LIVE && is_small_block(block)) {
		*packed = pack_small_block(block);
		return previous;
	}
	if (block.state == BLOCK_LIVE)
		*map_insert(&blocks->births, block.address) = block.birth;
	if (block.size >= UINT32_MAX)
		*map_insert(&blocks->huge_sizes, block.address) = block.size;
	*packed = (block.state == BLOCK_LIVE ? PACKED_LIVE : PACKED_UNCOUNTED) |
		  (uint64_t)block.owner << 32 | MIN(block.size, UINT32_MAX);
	return previous;
}

struct block_record blocks_release(struct blocks *blocks, uint64_t address, uint32_t site)
{
	uint64_t *packed = address_map_find(&blocks->packed, address);
	struct block_record block = blocks_unpack(blocks, address, packed ? *packed : 0);
	if (!packed || block.state == BLOCK_FREED)
		return block;
	if (blocks->earlier)
		blocks_remember(blocks->earlier, block);
	if (block.state == BLOCK_LIVE)
		block.birth = take_birth(blocks, address, *packed);
	if (block.size >= UINT32_MAX)
		map_remove(&blocks->huge_sizes, address);
	if (block.state != BLOCK_LIVE || (block.owner | site) >> FREED_ID_BITS)
		address_map_remove(&blocks->packed, address);
	else
		blocks_mark_freed(blocks, packed, block, site);
	return block;
}

struct block_record blocks_find_dropped(const struct blocks *blocks, uint64_t address,
					uint64_t *slots_searched)
{
	for (size_t age = 1; age <= MIN(blocks->dropped_count, MAX_DROPPED); age++) {
		const struct map_slot *slot =
			&blocks->dropped[(blocks->dropped_count - age) % MAX_DROPPED];
		++*slots_searched;
		if (slot->tag == address + 1)
			return blocks_unpack(blocks, address, slot->value);
	}
	return (struct block_record){ .address = address };
}

void blocks_forget_freed(struct blocks *blocks, uint64_t address)
{
	if (blocks_find(blocks, address).state != BLOCK_FREED)
		return;
	address_map_remove(&blocks->packed, address);
	blocks->freed_count--;
}

void blocks_remember(struct blocks *blocks, struct block_record block)
{
	if (address_map_find(&blocks->packed, block.address))
		return;
	if (block.state == BLOCK_LIVE || block.state == BLOCK_UNCOUNTED)
		blocks_add(blocks, block);
	else
		*address_map_add(&blocks->packed, block.address) = PACKED_ABSENT;
}
