// Keeps, for each fork, the changes that lead from the parent's table back to its state then.
#include "tracer/command/heap/inheritance.h"

#include "tracer/command/heap/heap.h"

struct fork_point {
	uint64_t number; // The parent's `fork_count` before it.
	// What was at the addresses that changed between this fork and the next.
	struct blocks earlier;
};

static void free_fork_point(void *pointer)
{
	struct fork_point *point = pointer;
	blocks_clear(&point->earlier);
	g_free(point);
}

static void log_into_newest_fork(struct heap *heap)
{
	GList *newest = heap->inheritance.forks;
	heap->blocks.earlier = newest ? &((struct fork_point *)newest->data)->earlier : NULL;
}

void inheritance_begin(struct heap *child, struct heap *parent)
{
	struct fork_point *point = g_new0(struct fork_point, 1);
	point->number = parent->inheritance.fork_count++;
	parent->inheritance.forks = g_list_prepend(parent->inheritance.forks, point);
	log_into_newest_fork(parent);
	child->inheritance.parent = parent;
	child->inheritance.origin = point;
	// A pool's blocks are not logged, and the child could destroy an arena unseen.
	child->inheritance.is_complete = !parent->pools && !parent->arenas;
}

static void add_later_changes(struct blocks *earlier, const struct blocks *later)
{
	for (struct map_cursor entry = { 0 }; address_map_next(&later->packed, UINT64_MAX, &entry);)
		blocks_remember(earlier, blocks_unpack(later, entry.key, entry.value));
}

static void drop_fork_point(struct heap *heap, struct fork_point *point)
{
	GList *link = g_list_find(heap->inheritance.forks, point);
	if (link->next)
		add_later_changes(&((struct fork_point *)link->next->data)->earlier,
				  &point->earlier);
	heap->inheritance.forks = g_list_delete_link(heap->inheritance.forks, link);
	free_fork_point(point);
	log_into_newest_fork(heap);
}

void inheritance_end(struct heap *heap)
{
	while (heap && heap->end.kind != END_RUNNING && !heap->inheritance.forks) {
		struct heap *parent = heap->inheritance.parent;
		if (parent)
			drop_fork_point(parent, heap->inheritance.origin);
		blocks_clear(&heap->blocks);
		inheritance_clear(&heap->inheritance);
		heap = parent;
	}
}

void inheritance_clear(struct inheritance *inheritance)
{
	g_list_free_full(inheritance->forks, free_fork_point);
	map_clear(&inheritance->freed);
	*inheritance = (struct inheritance){ 0 };
}

void inheritance_note_free(struct heap *heap, uint64_t address)
{
	if (heap->info.origin != ORIGIN_EXEC && !map_find(&heap->inheritance.freed, address))
		*map_insert(&heap->inheritance.freed, address) = heap->inheritance.fork_count;
}

bool inheritance_is_exact(const struct heap *heap)
{
	return heap->info.forked_alone && heap->inheritance.is_complete &&
	       !heap->inheritance.parent->blind;
}

bool inheritance_has_unlisted_blocks(const struct heap *heap)
{
	while (inheritance_is_exact(heap))
		heap = heap->inheritance.parent;
	return heap->info.forked_alone;
}

struct ancestor_search {
	const struct heap *heir;
	const struct heap *ancestor;
	bool wants_freed;
	inherited_visit *visit;
	void *context;
};

// A process between the heir and the ancestor may have freed the block before it forked.
static void offer(const struct ancestor_search *search, struct block_record block)
{
	bool is_freed = false;
	uint64_t fork = UINT64_MAX;
	for (const struct heap *heap = search->heir; heap != search->ancestor;
	     fork = heap->inheritance.origin->number, heap = heap->inheritance.parent) {
		const uint64_t *forks_before = map_find(&heap->inheritance.freed, block.address);
		is_freed |= forks_before && *forks_before <= fork;
	}
	if (is_freed == search->wants_freed)
		search->visit(search->context, search->ancestor, block);
}

static void offer_blocks_at(const struct ancestor_search *search, const struct fork_point *point)
{
	struct blocks earlier = { 0 };
	for (GList *link = g_list_find(search->ancestor->inheritance.forks, point); link;
	     link = link->prev)
		add_later_changes(&earlier, &((struct fork_point *)link->data)->earlier);
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&earlier, PACKED_ALLOCATED, &cursor, &block);)
		offer(search, block);
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&search->ancestor->blocks, PACKED_ALLOCATED, &cursor, &block);) {
		if (!address_map_find(&earlier.packed, block.address))
			offer(search, block);
	}
	blocks_clear(&earlier);
}

void inheritance_each_block(const struct heap *heap, bool freed, inherited_visit *visit,
			    void *context)
{
	for (const struct heap *child = heap;
	     freed ? child->inheritance.parent != NULL : inheritance_is_exact(child);
	     child = child->inheritance.parent)
		offer_blocks_at(&(struct ancestor_search){ heap, child->inheritance.parent, freed,
							   visit, context },
				child->inheritance.origin);
}
