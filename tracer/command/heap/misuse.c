// Tells bad frees from innocent ones, and logs them with the bad accesses.
#include "tracer/command/heap/misuse.h"

#include <xxhash.h>

#include "tracer/base/error.h"
#include "tracer/command/heap/heap.h"
#include "tracer/command/heap/runtime.h"

// Finding the block around a pointer means searching the whole table, and after an attach unknown
// pointers are common. This allowance, plus a few slots per allocation, keeps the time linear.
enum { FREE_SEARCH_SLOTS = 1 << 24, SEARCH_SLOTS_PER_ALLOCATION = 4 };

void misuse_log_init(struct misuse_log *log)
{
	*log = (struct misuse_log){ .found = g_array_new(FALSE, FALSE, sizeof(struct misuse)) };
}

void misuse_log_clear(struct misuse_log *log)
{
	g_array_unref(log->found);
	map_clear(&log->indexes);
	map_clear(&log->last_by_thread);
	map_clear(&log->last_pointers);
	map_clear(&log->pointers);
}

static const struct site_info *allocation_site(const struct heap *heap, struct block_record block)
{
	return heap_site(heap, heap_owner(heap, block.owner)->site)->info;
}

// Counts the misuse in the entry of its like, and returns the index of that, plus one.
static uint64_t fold(struct misuse_log *log, const struct misuse *misuse)
{
	const uintptr_t key[] = { misuse->kind << 1 | misuse->store, (uintptr_t)misuse->call,
				  (uintptr_t)misuse->allocation, (uintptr_t)misuse->routine,
				  misuse_is_access(misuse) ? (uintptr_t)misuse->first_free : 0 };
	uint64_t *index = map_insert(&log->indexes, XXH3_64bits(key, sizeof(key)) >> 1);
	if (!*index)
		*index = g_array_append_vals(log->found, misuse, 1)->len;
	g_array_index(log->found, struct misuse, *index - 1).count++;
	return *index;
}

static void record(struct heap *heap, enum misuse_kind kind, const struct call *call,
		   struct block_record block)
{
	struct misuse_log *log = &heap->misuses;
	bool freed = block.state == BLOCK_FREED;
	struct misuse misuse = {
		.kind = kind,
		.pointer = call->pointer,
		.block_address = block.address,
		.block_size = block.size,
		.thread = model_thread(heap->model, call->thread),
		.call = heap_site(heap, call->site)->info,
		.allocation = allocation_site(heap, block),
		.first_free = freed ? heap_site(heap, block.free_site)->info : NULL,
	};
	uint64_t index = fold(log, &misuse);
	struct misuse *entry = &g_array_index(log->found, struct misuse, index - 1);
	// A busy free gets a whole stack only now and then.
	if (freed && entry->first_free->depth == 1 && misuse.first_free->depth > 1 &&
	    entry->first_free->frames[0] == misuse.first_free->frames[0])
		entry->first_free = misuse.first_free;
	entry->fatal |= call->type == CALL_FATAL;
	*map_insert(&log->last_by_thread, call->thread) = index;
	*map_insert(&log->last_pointers, call->thread) = call->pointer;
	if (kind != MISUSE_MISMATCHED_FREE)
		map_insert(&log->pointers, call->pointer);
}

// Leaves both results alone if the call is not known.
static void find_block_call(const struct heap *heap, struct block_call call,
			    const struct site_info **ret_site,
			    const struct thread_info **ret_thread)
{
	for (; heap && call.forks; call.forks--)
		heap = heap->inheritance.parent;
	if (heap && call.site < heap->sites->len && call.thread < model_thread_count(heap->model)) {
		*ret_site = heap_site(heap, call.site)->info;
		*ret_thread = model_thread(heap->model, call.thread);
	}
}

bool misuse_add_access(struct heap *heap, const struct bad_access *access, GError **error)
{
	if (access->site >= heap->sites->len || access->thread >= model_thread_count(heap->model))
		return fail(error, "an access has an undefined site or thread");
	struct misuse misuse = {
		.kind = access->is_freed		  ? MISUSE_USE_AFTER_FREE
			: access->address < access->block ? MISUSE_UNDERFLOW
							  : MISUSE_OVERFLOW,
		.pointer = access->address,
		.block_address = access->block,
		.block_size = access->block_size,
		.thread = model_thread(heap->model, access->thread),
		.call = heap_site(heap, access->site)->info,
		.access_size = access->size,
		.store = access->store,
		.routine = access->call ? catalog_intern_or_empty(model_catalog(heap->model),
								  access->call)
					: NULL,
		.is_system_call = access->call && access->is_system_call,
	};
	find_block_call(heap, access->allocation, &misuse.allocation, &misuse.allocating_thread);
	if (access->is_freed)
		find_block_call(heap, access->release, &misuse.first_free, &misuse.freeing_thread);
	fold(&heap->misuses, &misuse);
	return true;
}

static uint32_t caller_module(const struct catalog *catalog, const struct site_info *site)
{
	return site->depth ? catalog_frame(catalog, site->frames[0])->module : NO_ID;
}

static bool defines_operator(const struct heap *heap, uint32_t module)
{
	for (guint i = 0; i < heap->hooked->len; i++) {
		const struct allocator_info *allocator = catalog_allocator(
			model_catalog(heap->model), g_array_index(heap->hooked, uint32_t, i));
		if (allocator->module == module && g_str_has_prefix(allocator->name, "operator "))
			return true;
	}
	return false;
}

// A module's own operator new may be inlined while its operator delete is not, or the reverse.
// We then see the function beneath one of them, and a correct pair looks mismatched.
static bool may_be_inlined_operator(const struct heap *heap, const struct site_info *site,
				    const struct site_info *other)
{
	const struct catalog *catalog = model_catalog(heap->model);
	uint32_t caller = caller_module(catalog, site);
	const struct allocator_info *partner = catalog_allocator(catalog, other->allocator);
	if (caller == NO_ID || partner->family == FAMILY_MALLOC)
		return false;
	// The module may also define one of the pair only, and leave the other to the C++ library.
	bool is_bare = catalog_allocator(catalog, site->allocator)->family == FAMILY_MALLOC;
	return partner->module == caller || (is_bare && defines_operator(heap, caller));
}

static bool is_strict(enum allocator_family family)
{
	return family != FAMILY_ANY && family != FAMILY_POOL;
}

void misuse_check_family(struct heap *heap, const struct call *call, struct block_record block)
{
	const struct site_state *site = heap_site(heap, call->site);
	if (call->type != CALL_OUTERMOST || !is_strict(site->family) ||
	    !is_strict(heap_owner(heap, block.owner)->family))
		return;
	const struct site_info *allocation = allocation_site(heap, block);
	if (!may_be_inlined_operator(heap, allocation, site->info) &&
	    !may_be_inlined_operator(heap, site->info, allocation))
		record(heap, MISUSE_MISMATCHED_FREE, call, block);
}

static bool may_search(const struct heap *heap, const struct call *call)
{
	uint64_t allowance = FREE_SEARCH_SLOTS + heap->allocations * SEARCH_SLOTS_PER_ALLOCATION;
	return heap->misuses.slots_searched <= allowance || call->type == CALL_FATAL;
}

static struct block_record find_surrounding(struct heap *heap, const struct call *call)
{
	struct misuse_log *log = &heap->misuses;
	if (!may_search(heap, call))
		return (struct block_record){ 0 };
	log->slots_searched += heap->blocks.packed.count;
	struct block_record block;
	for (struct map_cursor cursor = { 0 };
	     blocks_next(&heap->blocks, PACKED_LIVE, &cursor, &block);) {
		// A block in the midst of a realloc may already have been given to others.
		if (call->pointer - block.address < block.size &&
		    !map_find(&heap->resizing, block.address))
			return block;
	}
	return (struct block_record){ 0 };
}

void misuse_check_pointer(struct heap *heap, const struct call *call, struct block_record found)
{
	bool pool = heap_site(heap, call->site)->family == FAMILY_POOL;
	// A function that we do not see may have allocated this address again.
	if (heap->blind && call->type != CALL_FATAL) {
		if (found.state == BLOCK_ABSENT)
			evidence_add_unknown_free(heap, call);
		return;
	}
	struct block_record around =
		pool ? (struct block_record){ 0 } : find_surrounding(heap, call);
	if (around.state != BLOCK_LIVE && found.state == BLOCK_ABSENT && may_search(heap, call))
		found = blocks_find_dropped(&heap->blocks, call->pointer,
					    &heap->misuses.slots_searched);
	if (around.state == BLOCK_LIVE)
		record(heap, MISUSE_INTERIOR_FREE, call, around);
	else if (found.state == BLOCK_FREED &&
		 pool == (heap_owner(heap, found.owner)->family == FAMILY_POOL))
		record(heap, MISUSE_DOUBLE_FREE, call, found);
	else if (found.state == BLOCK_ABSENT && call->type != CALL_FATAL)
		evidence_add_unknown_free(heap, call);
}

void misuse_check_fatal(struct heap *heap, const struct call *call)
{
	struct misuse_log *log = &heap->misuses;
	const struct site_state *site = heap_site(heap, call->site);
	evidence_withdraw_free(heap, call);
	const uint64_t *last_pointer = map_find(&log->last_pointers, call->thread);
	if (site->kind == KIND_FREE && last_pointer && *last_pointer == call->pointer) {
		uint64_t index = *map_find(&log->last_by_thread, call->thread);
		struct misuse *misuse = &g_array_index(log->found, struct misuse, index - 1);
		misuse->fatal = true;
		misuse->call = site->info;
		return;
	}
	// A free was applied as it began, so finding its block freed proves nothing here. A correct
	// call can die too, of a heap that was corrupted earlier.
	struct block_record found = blocks_find(&heap->blocks, call->pointer);
	if (found.state == BLOCK_ABSENT || (found.state == BLOCK_FREED && site->kind != KIND_FREE))
		misuse_check_pointer(heap, call, found);
}

bool misuse_is_cache_flush(const struct heap *heap, const struct call *call)
{
	const struct site_state *site = heap_site(heap, call->site);
	return site->kind == KIND_FREE && site->family != FAMILY_POOL &&
	       runtime_flushes_cache(model_catalog(heap->model), site->info);
}
