// Gives each resident page its use, from the surest evidence to the weakest, and sums them.
#include "tracer/command/memory/rss.h"

#include "tracer/base/for_each.h"
#include "tracer/base/text.h"
#include "tracer/command/memory/heap_pages.h"
#include "tracer/command/memory/mapping_sites.h"

static bool is_anonymous(const struct mapping *mapping)
{
	static const char *const named[] = { "[heap]", "[anon", "/dev/zero", "/anon_hugepage",
					     NULL };
	return !*mapping->name || text_starts_with_any(mapping->name, named);
}

static struct range range_of(const struct mapping *mapping)
{
	return (struct range){ mapping->start, mapping->end };
}

// A module's zeroed data is anonymous memory within its image.
static void claim_files(struct resident_pages *pages, const struct target *target)
{
	const struct snapshot *snapshot = target->snapshot;
	for (size_t i = 0; i < snapshot->mapping_count; i++) {
		const struct mapping *mapping = &snapshot->mappings[i];
		if (g_str_equal(mapping->name, "[stack]"))
			resident_pages_claim(pages, range_of(mapping), PAGE_STACK);
		else if (!is_anonymous(mapping))
			resident_pages_claim(pages, range_of(mapping),
					     mapping->inode ? PAGE_FILE : PAGE_OTHER);
	}
	FOR_EACH_IMAGE (image, target) {
		resident_pages_claim(pages, image->span, PAGE_OTHER);
	}
}

// The kernel may have merged a stack with the mapping above it. The C library puts a thread's
// descriptor at the top of its stack, so the stack ends there.
static void claim_stacks(struct resident_pages *pages, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		const struct thread_snapshot *thread = &snapshot->threads[i];
		const struct mapping *mapping =
			snapshot_mapping_at(snapshot, thread->stack_pointer);
		if (!thread->finished && mapping &&
		    thread->thread_pointer > thread->stack_pointer &&
		    thread->thread_pointer < mapping->end)
			resident_pages_claim(
				pages, (struct range){ mapping->start, thread->thread_pointer + 1 },
				PAGE_STACK);
	}
}

// The mappings of the snapshot decide what is still there, since a call may have gone unseen.
static void measure_mapping(struct resident_pages *pages, const struct snapshot *snapshot,
			    struct range range, enum page_use use, struct mapping_group *group)
{
	for (const struct mapping *mapping;
	     range.start < range.end && (mapping = snapshot_mapping_at(snapshot, range.start)) &&
	     is_anonymous(mapping);
	     range.start = mapping->end) {
		struct range part = { range.start, MIN(range.end, mapping->end) };
		group->live_bytes += part.end - part.start;
		resident_pages_claim(pages, part, use);
		for (struct page_walk walk = { .rest = part }; resident_pages_next(pages, &walk);)
			group->resident_bytes += walk.part.end - walk.part.start;
	}
}

// Returns the groups of the program's sites, without those of the C library's thread stacks.
static GArray *claim_own_mappings(struct resident_pages *pages, const struct heap *heap,
				  const struct snapshot *snapshot, const struct own_mappings *own)
{
	g_autoptr(GArray) groups = g_array_copy(own->groups);
	g_autofree enum page_use *uses = g_new(enum page_use, groups->len);
	struct mapping_group *all = (void *)groups->data;
	for (guint i = 0; i < groups->len; i++)
		uses[i] = all[i].site < heap->sites->len
				  ? mapping_site_use(model_catalog(heap->model),
						     heap_site(heap, all[i].site)->info)
				  : PAGE_OTHER;
	for (GTreeNode *node = g_tree_node_first(own->by_end); node;
	     node = g_tree_node_next(node)) {
		const struct own_mapping *mapping = g_tree_node_value(node);
		measure_mapping(pages, snapshot, mapping->range, uses[mapping->group],
				&all[mapping->group]);
	}
	GArray *kept = g_array_new(false, false, sizeof(*all));
	for (guint i = 0; i < groups->len; i++) {
		if (uses[i] == PAGE_MAPPED)
			g_array_append_val(kept, all[i]);
	}
	return kept;
}

// What is left in a process that we saw start is the loader's, or came from a call that we missed.
static void sum_pages(const struct resident_pages *pages, bool seen_from_start,
		      struct memory_usage *usage)
{
	const enum rss_part parts[] = {
		[PAGE_UNKNOWN] = seen_from_start ? RSS_OTHER : RSS_MAPPED,
		[PAGE_HEAP] = RSS_FREE,
		[PAGE_OLDER_HEAP] = RSS_FREE,
		[PAGE_MAPPED] = RSS_MAPPED,
		[PAGE_STACK] = RSS_STACKS,
		[PAGE_FILE] = RSS_FILES,
		[PAGE_OTHER] = RSS_OTHER,
	};
	FOR_EACH (const struct resident_page *, table, pages->tables) {
		for (const struct resident_page *page = table; page < table + PAGES_PER_TABLE;
		     page++) {
			if (page->use == PAGE_ABSENT)
				continue;
			enum rss_part rest = parts[page->use];
			if (page->use == PAGE_UNKNOWN && page->live_bytes)
				rest = RSS_FREE;
			usage->parts[RSS_LIVE] += page->live_bytes;
			usage->parts[rest] += HEAP_PAGE_SIZE - page->live_bytes;
			if (rest == RSS_FREE || page->live_bytes)
				usage->heap_bytes += HEAP_PAGE_SIZE;
			if (rest == RSS_FREE && !page->live_bytes)
				usage->free_page_bytes += HEAP_PAGE_SIZE;
		}
	}
}

bool measure_rss(const struct model *model, uint32_t process, const struct snapshot *snapshot,
		 const struct own_mappings *own, struct memory_usage *ret)
{
	const struct heap *heap = model_heap(model, process);
	struct resident_pages pages;
	bool is_alive = resident_pages_read(&pages, snapshot);
	if (is_alive) {
		struct target target;
		target_init(&target, heap, snapshot);
		claim_allocator_memory(&pages, &target);
		claim_files(&pages, &target);
		GArray *groups = claim_own_mappings(&pages, heap, snapshot, own);
		claim_stacks(&pages, snapshot);
		*ret = (struct memory_usage){ .seen_bytes = add_live_bytes(&pages, &target) };
		sum_pages(&pages, heap->info.origin == ORIGIN_EXEC, ret);
		explain_free_memory(&pages, &target, ret);
		target_clear(&target);
		ret->group_count = groups->len;
		ret->groups = (void *)g_array_free(groups, false);
	}
	resident_pages_clear(&pages);
	return is_alive;
}

void memory_usage_clear(struct memory_usage *usage)
{
	g_free((void *)usage->groups);
}
