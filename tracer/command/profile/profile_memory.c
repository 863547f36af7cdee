// From the model's latest measure of RSS, and its counts for mapped pages, to a profile.
#include <stdlib.h>

#include "tracer/base/for_each.h"
#include "tracer/base/order.h"
#include "tracer/command/heap/heap.h"
#include "tracer/command/profile/profile.h"
#include "tracer/protocol/page_rows.h"

const char *rss_part_name(enum rss_part part)
{
	static const char *const names[RSS_PART_COUNT] = {
		[RSS_LIVE] = "live",	 [RSS_FREE] = "free",	[RSS_MAPPED] = "mapped",
		[RSS_STACKS] = "stacks", [RSS_FILES] = "files", [RSS_OTHER] = "other",
	};
	return names[part];
}

static bool is_system_call_wrapper(const char *function)
{
	static const char *const wrappers[] = { "mmap", "mmap64",  "mremap", "brk",
						"sbrk", "syscall", NULL };
	if (!function)
		return false;
	// glibc's debug information has names such as __GI___mmap64.
	if (g_str_has_prefix(function, "__GI_"))
		function += strlen("__GI_");
	return g_strv_contains(wrappers, function + strspn(function, "_"));
}

// Cuts a stack to begin at the program's call, as that of a block begins at the caller of malloc.
static struct site_info without_wrappers(struct catalog *catalog, struct site_info stack)
{
	for (; stack.depth > 1; stack.frames++, stack.depth--) {
		const struct frame_info *frame = catalog_symbolize(catalog, stack.frames[0]);
		if (!is_system_call_wrapper(frame->locations[frame->location_count - 1].function))
			break;
	}
	return stack;
}

struct mapped_page {
	uint64_t mapping;
	struct profile_page page;
};

static int by_mapping_then_address(const void *left, const void *right)
{
	const struct mapped_page *a = left;
	const struct mapped_page *b = right;
	return ORDER(a->mapping, b->mapping) ?: ORDER(a->page.address, b->page.address);
}

// `numbers` leads from the first id of a site to the index of its mapping, plus one.
static GArray *list_pages(const struct heap *heap, const struct map *numbers)
{
	GArray *rows = g_array_new(false, false, sizeof(struct mapped_page));
	for (struct page_cursor cursor = { .rest = heap->memory.mapped_pages };
	     page_rows_next(&cursor);) {
		const struct page_accesses *row = &cursor.row;
		const uint64_t *number =
			row->site < heap->sites->len
				? map_find(numbers, heap_site(heap, row->site)->info->id)
				: NULL;
		if (!number)
			continue;
		struct mapped_page page = { *number - 1,
					    { .address = row->page,
					      .loads = (int64_t)row->counts.loads,
					      .stores = (int64_t)row->counts.stores } };
		g_array_append_val(rows, page);
	}
	g_array_sort(rows, by_mapping_then_address);
	return rows;
}

static void add_pages(struct profile *profile, const GArray *rows, struct profile_mapping *mappings)
{
	struct profile_page *next = profile_alloc(profile, rows->len, sizeof(*next));
	FOR_EACH_ELEMENT (const struct mapped_page, row, rows) {
		struct profile_mapping *mapping = &mappings[row->mapping];
		if (!mapping->page_count)
			mapping->pages = next;
		if (!mapping->page_count || next[-1].address != row->page.address) {
			next++->address = row->page.address;
			mapping->page_count++;
		}
		value_add(&next[-1].loads, row->page.loads, 1);
		value_add(&next[-1].stores, row->page.stores, 1);
		value_add(&mapping->loads, row->page.loads, 1);
		value_add(&mapping->stores, row->page.stores, 1);
	}
}

static int most_resident_first(const void *left, const void *right)
{
	const struct profile_mapping *a = left;
	const struct profile_mapping *b = right;
	return ORDER(b->resident_bytes, a->resident_bytes) ?: ORDER(a->stack.id, b->stack.id);
}

static void add_mappings(struct profile *profile, const struct heap *heap,
			 struct profile_process *process)
{
	struct profile_memory *memory = &process->memory;
	const struct memory_usage *usage = memory->usage;
	memory->mappings = profile_alloc(profile, usage->group_count, sizeof(*memory->mappings));
	AUTO_MAP(numbers);
	for (size_t i = 0; i < usage->group_count; i++) {
		const struct mapping_group *group = &usage->groups[i];
		const struct site_info *site = heap_site(heap, group->site)->info;
		uint64_t *number = map_insert(&numbers, site->id);
		if (!*number) {
			memory->mappings[memory->mapping_count] = (struct profile_mapping){
				.stack = without_wrappers(profile->catalog, *site),
				.counted = process_has_accesses(process),
			};
			*number = ++memory->mapping_count;
		}
		struct profile_mapping *mapping = &memory->mappings[*number - 1];
		value_add(&mapping->calls, (int64_t)group->calls, 1);
		value_add(&mapping->live_bytes, (int64_t)group->live_bytes, 1);
		value_add(&mapping->resident_bytes, (int64_t)group->resident_bytes, 1);
		mapping->counted &= group->counted;
	}
	g_autoptr(GArray) rows = list_pages(heap, &numbers);
	add_pages(profile, rows, memory->mappings);
	qsort(memory->mappings, memory->mapping_count, sizeof(*memory->mappings),
	      most_resident_first);
}

void profile_add_memory(struct profile *profile, const struct heap *heap,
			struct profile_process *process)
{
	struct profile_memory *memory = &process->memory;
	const struct memory_usage *usage = memory_log_current(heap);
	*memory = (struct profile_memory){
		.rss_at_start = (int64_t)MIN(heap->info.rss, MAX_RSS),
		.parts_at_start = heap->memory.has_start ? heap->memory.start_parts : NULL,
		.usage = usage,
	};
	if (!usage)
		return;
	for (enum rss_part part = 0; part < RSS_PART_COUNT; part++)
		memory->rss += (int64_t)usage->parts[part];
	if (process->origin != ORIGIN_EXEC || process->blind)
		memory->older_bytes = (int64_t)(usage->parts[RSS_LIVE] -
						MIN(usage->seen_bytes, usage->parts[RSS_LIVE]));
	if (usage->pinned_bytes)
		memory->pinning_site = heap_site(heap, usage->pinning_site)->info;
	process->resident_bytes = (int64_t)usage->heap_bytes;
	add_mappings(profile, heap, process);
}
