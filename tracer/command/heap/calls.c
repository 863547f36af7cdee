// The counting rules: what each allocator call does to the live set. This is the hot path.
#include "tracer/base/error.h"
#include "tracer/command/heap/headers.h"
#include "tracer/command/heap/heap.h"

enum { PREFETCH_DISTANCE = 8, NANOSECONDS_PER_BIRTH = 1000 };

// Below these counts, prefetching costs more than it saves.
enum { CACHED_RUNS = 1 << 13, CACHED_OWNERS = 1 << 14 };

// No user address of x86-64 is this high, even with five levels of page tables.
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

static uint32_t find_owner(struct heap *heap, const struct site_state *site, uint32_t thread)
{
	uint64_t *index = map_insert(&heap->owner_indexes, owner_key(site->info->id, thread));
	if (!*index) {
		uint64_t *latest = map_insert(&heap->latest_indexes, thread);
		if (!*latest)
			*latest =
				g_array_set_size(heap->latest_blocks, heap->latest_blocks->len + 1)
					->len;
		struct owner owner = { .site = site->info->id,
				       .latest = (uint32_t)*latest - 1,
				       .thread = thread,
				       .family = site->family };
		g_array_append_val(heap->owners, owner);
		*index = heap->owners->len;
	}
	return (uint32_t)*index - 1;
}

static inline uint32_t owner_of_call(struct heap *heap, struct site_state *site,
				     const struct call *call)
{
	if (site->last_thread != call->thread) {
		site->last_owner = find_owner(heap, site, call->thread);
		site->last_thread = call->thread;
	}
	return site->last_owner;
}

static inline struct owner *owner_to_change(struct heap *heap, uint32_t index)
{
	struct owner *owner = heap_owner(heap, index);
	owner->bytes_at_peak = owner_bytes_at_peak(owner, heap->peak_number);
	owner->peak_number = heap->peak_number;
	return owner;
}

static inline struct latest_block *latest_of(const struct heap *heap, const struct owner *owner)
{
	return &g_array_index(heap->latest_blocks, struct latest_block, owner->latest);
}

// Only a temporary's birth is known to the nanosecond.
__attribute__((always_inline)) static inline void
count_lifetime(struct heap *heap, struct owner *owner, struct block_record block)
{
	struct latest_block *latest = latest_of(heap, owner);
	uint64_t death = heap->call->time;
	uint64_t birth = block.birth * NANOSECONDS_PER_BIRTH;
	if (latest->address == block.address && latest->owner == block.owner) {
		owner->temporaries++;
		latest->address = 0;
		birth = latest->time;
	} else {
		death -= death % NANOSECONDS_PER_BIRTH;
	}
	spread_add(&owner->lifetimes, MAX(death, birth) - birth,
		   owner->allocations - owner->live_blocks);
}

__attribute__((always_inline)) static inline struct block count_free(struct heap *heap,
								     struct block_record block)
{
	struct owner *owner = owner_to_change(heap, block.owner);
	count_lifetime(heap, owner, block);
	owner->live_blocks--;
	owner->live_bytes -= block.size;
	heap->live_bytes -= block.size;
	return (struct block){ block.address, block.size, owner->site, owner->thread };
}

__attribute__((always_inline)) static inline void
count_allocation(struct heap *heap, const struct call *call, uint32_t index)
{
	struct owner *owner = owner_to_change(heap, index);
	*latest_of(heap, owner) = (struct latest_block){ call->result, call->time, index };
	spread_add(&owner->sizes, call->size, owner->allocations);
	owner->allocations++;
	owner->bytes_allocated += call->size;
	owner->live_blocks++;
	owner->live_bytes += call->size;
	heap->allocations++;
	heap->live_bytes += call->size;
	heap->history.span_peak = MAX(heap->history.span_peak, heap->live_bytes);
	if (heap->live_bytes > heap->peak_bytes) {
		heap->peak_bytes = heap->live_bytes;
		heap->peak_time = call->time;
		heap->peak_number++;
	}
}

// A live block ends without a call that names it.
static void drop(void *context, const struct block_record *record)
{
	struct heap *heap = context;
	const uint64_t *thread = map_find(&heap->resizing, record->address);
	if (thread) {
		*map_insert(&heap->overtaken, *thread) = record->address;
		map_remove(&heap->resizing, record->address);
	}
	struct block block = count_free(heap, *record);
	for (guint i = 0; i < heap->observers->len; i++) {
		const struct model_observer *observer =
			&g_array_index(heap->observers, struct model_observer, i);
		if (observer->dropped)
			observer->dropped(observer->context, heap->info.id, heap->call, &block);
	}
}

void heap_end_block(struct heap *heap, uint64_t address)
{
	if (blocks_find(&heap->blocks, address).state != BLOCK_LIVE)
		return;
	struct block_record block = blocks_release(&heap->blocks, address, heap->call->site);
	if (heap->pools)
		pools_evict(heap->pools, block.address, block.size);
	drop(heap, &block);
}

// Ends the thread's realloc. Returns true if its block has been dropped meanwhile.
static bool was_overtaken(struct heap *heap, const struct call *call)
{
	const uint64_t *thread = map_find(&heap->resizing, call->pointer);
	if (thread && *thread == call->thread)
		map_remove(&heap->resizing, call->pointer);
	const uint64_t *lost = map_find(&heap->overtaken, call->thread);
	return lost && *lost == call->pointer && map_remove(&heap->overtaken, call->thread);
}

static inline bool is_allocated(struct block_record block)
{
	return block.state == BLOCK_LIVE || block.state == BLOCK_UNCOUNTED;
}

// A pool block and the block around it may share an address: the function called picks between
// them. A mere wrapper can be named as a pool too, so either function may free the other's blocks.
static struct block_record release_with_pools(struct heap *heap, const struct call *call,
					      const struct site_state *site)
{
	struct block_record plain = blocks_find(&heap->blocks, call->pointer);
	if (site->family == FAMILY_POOL || !is_allocated(plain)) {
		struct block_record pooled = pools_release(heap->pools, call->pointer, call->site);
		if (pooled.state != BLOCK_ABSENT)
			return pooled;
	}
	if (is_allocated(plain))
		pools_evict(heap->pools, plain.address, plain.size);
	return blocks_release(&heap->blocks, call->pointer, call->site);
}

// A chunk and the first block that was cut from it may share an address, but not a function.
static bool release_chunk(struct heap *heap, const struct call *call, struct block_record found)
{
	bool is_repeated =
		found.state == BLOCK_FREED && heap_site(heap, found.free_site)->info->allocator ==
						      heap_site(heap, call->site)->info->allocator;
	return !is_repeated && map_remove(&heap->chunks, call->pointer);
}

// `found` is what the table had at the call's pointer: anything but a live block.
static void release_other(struct heap *heap, const struct call *call, struct block_record found,
			  struct call_effect *effect)
{
	if (release_chunk(heap, call, found) || call->type != CALL_OUTERMOST)
		return;
	if (found.state == BLOCK_UNCOUNTED) {
		headers_end_inner_blocks(heap, found);
		return;
	}
	if (misuse_is_cache_flush(heap, call))
		return;
	uint64_t header = headers_find_block(heap, call);
	if (header) {
		heap_end_block(heap, header);
		return;
	}
	effect->release = RELEASE_UNKNOWN;
	heap->unknown_frees++;
	misuse_check_pointer(heap, call, found);
}

static inline void release(struct heap *heap, const struct call *call,
			   const struct site_state *site, struct call_effect *effect)
{
	struct block_record block;
	if (G_UNLIKELY(heap->pools))
		block = release_with_pools(heap, call, site);
	else
		block = blocks_release(&heap->blocks, call->pointer, call->site);

	if (G_UNLIKELY(block.state == BLOCK_ABSENT))
		inheritance_note_free(heap, call->pointer);
	if (G_LIKELY(block.state == BLOCK_LIVE)) {
		effect->release = RELEASE_BLOCK;
		effect->freed = count_free(heap, block);
		if (G_UNLIKELY(site->kind != KIND_FREE) && effect->freed.site != site->info->id)
			heap_owner(heap, block.owner)->passed_on = true;
		if (G_UNLIKELY(heap_owner(heap, block.owner)->family != site->family))
			misuse_check_family(heap, call, block);
	} else {
		release_other(heap, call, block, effect);
	}
}

static inline void allocate(struct heap *heap, const struct call *call, struct site_state *site,
			    struct call_effect *effect)
{
	effect->allocated = call->type == CALL_OUTERMOST;
	struct block_record block = { .address = call->result,
				      .size = call->size,
				      .owner = owner_of_call(heap, site, call),
				      .birth = call->time / NANOSECONDS_PER_BIRTH,
				      .state = effect->allocated ? BLOCK_LIVE : BLOCK_UNCOUNTED };
	if (G_UNLIKELY(site->family == FAMILY_POOL)) {
		heap->pools = heap->pools ? heap->pools : pools_new(drop, heap);
		pools_add(heap->pools, block, site->info->allocator);
	} else {
		if (G_UNLIKELY(heap->pools))
			pools_evict(heap->pools, block.address, block.size);
		struct block_record previous = blocks_add(&heap->blocks, block);
		if (G_UNLIKELY(previous.state == BLOCK_LIVE)) {
			struct block_record dropped = previous;
			// Another thread's realloc may have given the address back already.
			if (!map_find(&heap->resizing, dropped.address))
				evidence_add_reuse(heap, call);
			drop(heap, &dropped);
		}
	}
	if (effect->allocated)
		count_allocation(heap, call, block.owner);
}

static void add_chunk(struct heap *heap, uint64_t address)
{
	if (address >= ADDRESS_LIMIT)
		return;
	map_insert(&heap->chunks, address);
	blocks_forget_freed(&heap->blocks, address);
}

static void change_arena(struct heap *heap, const struct call *call)
{
	const struct catalog *catalog = model_catalog(heap->model);
	uint32_t allocator = heap_site(heap, call->site)->info->allocator;
	heap->arenas = heap->arenas ?: arenas_new(catalog);
	// An arena's own record may be a block, which the allocator frees when a thread ends.
	if (call->size == ARENA_CREATED)
		add_chunk(heap, call->detail);
	g_autoptr(GArray) freed =
		arenas_apply(heap->arenas, call, catalog_allocator(catalog, allocator)->module);
	for (guint i = 0; freed && i < freed->len; i++)
		heap_end_block(heap, g_array_index(freed, uint64_t, i));
}

// Applies the types of call that neither allocate nor free a block that they name.
static void apply_other(struct heap *heap, const struct call *call, bool has_pointer)
{
	if (call->type == CALL_ARENA)
		change_arena(heap, call);
	else if (call->type == CALL_CHUNK)
		add_chunk(heap, call->detail);
	else if (has_pointer && call->type == CALL_FATAL)
		misuse_check_fatal(heap, call);
	else if (has_pointer)
		*map_insert(&heap->resizing, call->pointer) = call->thread;
}

static inline void apply(struct heap *heap, const struct call *call, struct call_effect *effect)
{
	struct site_state *site = heap_site(heap, call->site);
	bool frees = call->pointer && call->pointer != UINT64_MAX;
	if (G_UNLIKELY(call->type != CALL_OUTERMOST && call->type != CALL_NESTED)) {
		apply_other(heap, call, frees);
		return;
	}

	bool allocates = false;
	if (site->kind != KIND_FREE) {
		if (G_UNLIKELY(heap->arenas) && call->type == CALL_OUTERMOST)
			arenas_note_call(heap->arenas, call, site->info->allocator, heap->hooked);
		// A function named with the wrong signature can give any nonsense.
		allocates = call->result && (call->result | call->size) < ADDRESS_LIMIT;
		effect->failed = !allocates && !(frees && call->size == 0);
		heap->failed_calls += effect->failed && call->type == CALL_OUTERMOST;
		if (G_UNLIKELY(frees) && was_overtaken(heap, call)) {
			effect->release = RELEASE_EARLIER;
			frees = false;
		}
	}
	if (frees && !effect->failed)
		release(heap, call, site, effect);
	if (allocates)
		allocate(heap, call, site, effect);
}

static void notify(const struct heap *heap, const struct call *call, struct call_effect effect)
{
	for (guint i = 0; i < heap->observers->len; i++) {
		const struct model_observer *observer =
			&g_array_index(heap->observers, struct model_observer, i);
		if (observer->called)
			observer->called(observer->context, heap->info.id, call, &effect);
	}
}

static __attribute__((noinline)) void apply_any(struct heap *heap, const struct call *call)
{
	struct call_effect effect = { 0 };
	apply(heap, call, &effect);
	notify(heap, call, effect);
}

// These two serve most calls: those about a small block, where nothing is amiss. They return false,
// having changed no block, for any other.

static inline bool free_small_block(struct heap *heap, const struct call *call,
				    const struct site_state *site)
{
	uint64_t *packed = address_map_find(&heap->blocks.packed, call->pointer);
	if (!packed || !(*packed & PACKED_SMALL) || call->site >> FREED_ID_BITS)
		return !call->pointer;
	struct block_record block = unpack_small_block(call->pointer, *packed);
	if (heap_owner(heap, block.owner)->family != site->family)
		return false;
	blocks_mark_freed(&heap->blocks, packed, block, call->site);
	count_free(heap, block);
	return true;
}

static inline bool allocate_small_block(struct heap *heap, const struct call *call,
					struct site_state *site)
{
	if (call->pointer || call->result - 1 >= ADDRESS_LIMIT - 1 ||
	    call->size >> SMALL_SIZE_BITS || site->family == FAMILY_POOL)
		return false;
	struct block_record block = { call->result, call->size, owner_of_call(heap, site, call),
				      .birth = call->time / NANOSECONDS_PER_BIRTH };
	uint64_t *packed = blocks_entry(&heap->blocks, block.address);
	if (!is_small_block(block) || *packed & PACKED_ALLOCATED)
		return false;
	heap->blocks.freed_count -= (*packed & PACKED_FREED) != 0;
	*packed = pack_small_block(block);
	count_allocation(heap, call, block.owner);
	return true;
}

static bool has_fast_paths(const struct heap *heap)
{
	return !heap->observers->len && !heap->pools && !heap->arenas && !heap->blocks.earlier;
}

static bool check_calls(const struct heap *heap, const struct call_batch *batch, GError **error)
{
	uint32_t thread_count = model_thread_count(heap->model);
	for (size_t i = 0; i < batch->count; i++) {
		const struct call *call = &batch->calls[i];
		if (call->site >= heap->sites->len)
			return fail(error, "site %u is not defined", call->site);
		if (call->thread >= thread_count)
			return fail(error, "thread %u is not defined", call->thread);
		if ((unsigned)call->type >= CALL_TYPE_COUNT)
			return fail(error, "call type %u is not defined", call->type);
	}
	if (heap->owners->len + batch->count > MAX_OWNERS)
		return fail(error, "more than %d pairs of a site and a thread", MAX_OWNERS);
	return true;
}

// A new block mostly lies beside the last, or where one has just been freed. A free may be
// anywhere.
__attribute__((always_inline)) static inline void prefetch_block(const struct heap *heap,
								 const struct call *call)
{
	const struct call *near = call + PREFETCH_DISTANCE, *far = near + PREFETCH_DISTANCE;
	address_map_prefetch(&heap->blocks.packed, far->pointer, near->pointer);
}

// It takes two steps, since a call's site leads to its owner.
__attribute__((always_inline)) static inline void prefetch_owner(const struct heap *heap,
								 const struct call *call)
{
	const struct call *near = call + PREFETCH_DISTANCE, *far = near + PREFETCH_DISTANCE;
	__builtin_prefetch(heap_site(heap, far->site));
	__builtin_prefetch(heap_owner(heap, heap_site(heap, near->site)->last_owner));
}

// Returns whether the batch frees blocks all over a heap that has outgrown the processor's caches.
static bool frees_far_apart(const struct heap *heap, const struct call_batch *batch)
{
	enum { SAMPLE = 32, NEARBY = 1 << 16 };
	if (heap->blocks.packed.runs.count <= CACHED_RUNS)
		return false;
	unsigned leaps = 0;
	uint64_t last = 0;
	for (size_t i = 0; i < MIN(batch->count, SAMPLE); i++) {
		uint64_t address = batch->calls[i].pointer ?: batch->calls[i].result;
		leaps += batch->calls[i].pointer && address - last + NEARBY > 2 * NEARBY;
		last = address;
	}
	return leaps > SAMPLE / 4;
}

bool heap_apply_calls(struct heap *heap, const struct call_batch *batch, GError **error)
{
	if (!check_calls(heap, batch, error))
		return false;
	if (!batch->count)
		return true;
	g_clear_pointer(&heap->verdict, verdict_free);
	const struct call *end = batch->calls + batch->count;
	bool may_be_fast = has_fast_paths(heap);
	bool has_far_blocks = frees_far_apart(heap, batch);
	bool has_many_owners = heap->owners->len > CACHED_OWNERS;
	for (const struct call *call = batch->calls; call < end; call++) {
		if (has_far_blocks && end - call > 2 * PREFETCH_DISTANCE)
			prefetch_block(heap, call);
		if (has_many_owners && end - call > 2 * PREFETCH_DISTANCE)
			prefetch_owner(heap, call);
		if (G_UNLIKELY(call->time >= heap->history.span_end))
			heap_advance(heap, call->time);
		heap->call = call;
		struct site_state *site = heap_site(heap, call->site);
		if (may_be_fast && call->type == CALL_OUTERMOST &&
		    (site->kind == KIND_FREE ? free_small_block(heap, call, site)
					     : allocate_small_block(heap, call, site)))
			continue;
		apply_any(heap, call);
		may_be_fast = has_fast_paths(heap);
	}
	heap_advance(heap, end[-1].time);
	return true;
}
