// Keeps the nested blocks of pools in a tree, in order of address.
#include "tracer/command/heap/pools.h"

#include "tracer/base/order.h"

// Pools within pools go no deeper, which bounds every walk outwards.
enum { MAX_NESTING = 16 };

struct pool_block {
	struct block_record record;
	uint32_t allocator;
	uint32_t level; // How many pool blocks surround it.
	struct pool_block *outer; // Evicting a block evicts those inside it, so this never dangles.
};

struct pools {
	GTree *blocks; // Keys are struct pool_block, by address and then level.
	pools_evicted *evicted;
	void *context;
};

static int compare_blocks(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct pool_block *a = left;
	const struct pool_block *b = right;
	return a->record.address != b->record.address ? ORDER(a->record.address, b->record.address)
						      : ORDER(a->level, b->level);
}

struct pools *pools_new(pools_evicted *evicted, void *context)
{
	struct pools *pools = g_new(struct pools, 1);
	*pools = (struct pools){ g_tree_new_full(compare_blocks, NULL, g_free, NULL), evicted,
				 context };
	return pools;
}

void pools_free(struct pools *pools)
{
	if (!pools)
		return;
	g_tree_unref(pools->blocks);
	g_free(pools);
}

// An empty block still takes up its address.
static uint64_t end_of(const struct block_record *block)
{
	return block->address + MAX(block->size, 1);
}

static GTreeNode *first_from(const struct pools *pools, uint64_t address, uint32_t level)
{
	struct pool_block key = { .record.address = address, .level = level };
	return g_tree_lower_bound(pools->blocks, &key);
}

// Returns the innermost block that holds `address`, or NULL.
static struct pool_block *innermost_at(const struct pools *pools, uint64_t address)
{
	GTreeNode *after = first_from(pools, address, MAX_NESTING + 1);
	GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(pools->blocks);
	struct pool_block *block = node ? g_tree_node_key(node) : NULL;
	while (block && end_of(&block->record) <= address)
		block = block->outer;
	return block;
}

static void evict(struct pools *pools, uint64_t start, uint32_t level, uint64_t end)
{
	for (GTreeNode *node; (node = first_from(pools, start, level));) {
		struct pool_block *block = g_tree_node_key(node);
		if (block->record.address >= end)
			return;
		end = MAX(end, end_of(&block->record));
		if (block->record.state == BLOCK_LIVE)
			pools->evicted(pools->context, &block->record);
		g_tree_remove(pools->blocks, block);
	}
}

void pools_evict(struct pools *pools, uint64_t address, uint64_t size)
{
	evict(pools, address, 0, address + size);
}

static bool can_surround(const struct pool_block *outer, const struct pool_block *inner)
{
	return outer->record.state != BLOCK_FREED && outer->allocator != inner->allocator &&
	       outer->level < MAX_NESTING && end_of(&outer->record) >= end_of(&inner->record);
}

void pools_add(struct pools *pools, struct block_record block, uint32_t allocator)
{
	struct pool_block *added = g_new(struct pool_block, 1);
	*added = (struct pool_block){ block, allocator, 0, innermost_at(pools, block.address) };
	uint64_t start = block.address;
	for (; added->outer && !can_surround(added->outer, added);
	     added->outer = added->outer->outer)
		start = added->outer->record.address;
	added->level = added->outer ? added->outer->level + 1 : 0;
	evict(pools, start, added->level, end_of(&block));
	g_tree_insert(pools->blocks, added, NULL);
}

struct block_record pools_release(struct pools *pools, uint64_t address, uint32_t site)
{
	struct pool_block *block = innermost_at(pools, address);
	if (!block || block->record.address != address)
		return (struct block_record){ .address = address };
	if (block->record.state == BLOCK_FREED && block->outer &&
	    block->outer->record.address == address)
		block = block->outer;
	struct block_record previous = block->record;
	if (previous.state == BLOCK_FREED)
		return previous;
	evict(pools, address, block->level + 1, end_of(&previous));
	block->record.state = BLOCK_FREED;
	block->record.free_site = site;
	return previous;
}

void pools_list(const struct pools *pools, GArray *records)
{
	for (GTreeNode *node = g_tree_node_first(pools->blocks); node;
	     node = g_tree_node_next(node))
		g_array_append_vals(records, &((struct pool_block *)g_tree_node_key(node))->record,
				    1);
}
