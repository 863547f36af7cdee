// The upkeep of the table of blocks; its fast paths are in the header.
#include "tracer/command/heap/blocks.h"

// A table this small stays in the processor's cache, so it may as well remember freed blocks.
enum { ALWAYS_REMEMBERED = 1 << 15 };

void blocks_clear(struct blocks *blocks)
{
	map_clear(&blocks->packed);
	map_clear(&blocks->huge_sizes);
	map_clear(&blocks->births);
	map_clear(&blocks->freed_sizes);
	blocks->freed_count = 0;
}

void blocks_make_room(struct blocks *blocks)
{
	size_t count = blocks->packed.count;
	if (count < ALWAYS_REMEMBERED || blocks->freed_count < count / 4)
		return;
	map_remove_flagged(&blocks->packed, PACKED_FREED);
	map_clear(&blocks->freed_sizes);
	blocks->freed_count = 0;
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
