// The upkeep of the table of blocks; its fast paths are in the header.
#include "tracer/command/heap/blocks.h"

// A table this small stays in the processor's cache, so it may as well remember freed blocks.
enum { ALWAYS_REMEMBERED = 1 << 15 };
// Only a bad free looks among the dropped blocks, so they need no index.
enum { MAX_DROPPED = 1 << 19 };

void blocks_clear(struct blocks *blocks)
{
	map_clear(&blocks->packed);
	map_clear(&blocks->huge_sizes);
	map_clear(&blocks->births);
	map_clear(&blocks->freed_sizes);
	g_clear_pointer(&blocks->dropped, g_free);
	blocks->dropped_count = 0;
	blocks->freed_count = 0;
}

void blocks_make_room(struct blocks *blocks)
{
	size_t count = blocks->packed.count;
	if (count < ALWAYS_REMEMBERED || blocks->freed_count < count / 4)
		return;
	blocks->dropped = blocks->dropped ?: g_new(struct map_slot, MAX_DROPPED);
	for (struct map_cursor entry = { 0 };
	     map_next_flagged(&blocks->packed, PACKED_FREED, &entry);)
		blocks->dropped[blocks->dropped_count++ % MAX_DROPPED] =
			(struct map_slot){ entry.key + 1, entry.value };
	map_remove_flagged(&blocks->packed, PACKED_FREED);
	blocks->freed_count = 0;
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
	if (blocks_find(blocks, address).state == BLOCK_FREED)
		blocks->freed_count -= map_remove(&blocks->packed, address);
}

void blocks_remember(struct blocks *blocks, struct block_record block)
{
	if (map_find(&blocks->packed, block.address))
		return;
	if (block.state == BLOCK_LIVE || block.state == BLOCK_UNCOUNTED)
		blocks_add(blocks, block);
	else
		map_insert(&blocks->packed, block.address);
}
