// Keeps the shadow that translated code reads (see abi.h) in step with the live blocks.
//
// Flags on a block's first and last values give its extent, so no table of blocks is needed. A
// block may cover up a parent, which comes back when it ends: a pool's chunk, a mapping of the
// program's own, or a heap page from before an attach.
#include "tracer/agent/agent.h"

enum { FIRST = 1, LAST = 2, POOL_SHIFT = 2, HAS_PARENT = 16 };
enum { VALUES_PER_PAGE = HEAP_PAGE_SIZE / 8, WORTH_REP = 128 };
// A block of so many pages takes its cells in groups, and needs no look-up for each page.
enum { LEAST_PAGES_FOR_GROUPS = 64, ENTRIES_AT_ONCE = 8 };

typedef uint64_t value_pair __attribute__((may_alias, aligned(4)));

HOT uint64_t *directory_of(const struct agent_thread *thread)
{
	return pointer_to(gs_base(thread) + SHADOW_DIRECTORY);
}

static COLD uint64_t create_chunk(struct agent_thread *thread, uint16_t index)
{
	lock();
	if (!directory_of(thread)[index] && agent.chunk_count < MAX_SHADOW_CHUNKS) {
		uint64_t pages = arena_take(
			thread, agent.counts_fields ? 2 * SHADOW_PAGE_TABLE_SIZE + HEAP_PAGE_SIZE
						    : SHADOW_PAGE_TABLE_SIZE);
		agent.chunks[agent.chunk_count].index = index;
		agent.chunks[agent.chunk_count++].pages = pages;
		FOR_EACH_JOINED_THREAD (other) {
			directory_of(other)[index] = shadow_chunk_of(pages);
		}
	}
	if (!directory_of(thread)[index])
		ask(thread, REQUEST_OUT_OF_MEMORY, 0, 0);
	unlock();
	return directory_of(thread)[index];
}

HOT uint64_t *page_slot(const struct agent_thread *thread, uint64_t address)
{
	uint64_t chunk = *(uint64_t *)pointer_to(shadow_chunk_at(gs_base(thread), address));
	return chunk ? pointer_to(shadow_entry_at(chunk, address)) : NULL;
}

INLINED_IN_AGENT uint64_t shadow_page(const struct agent_thread *thread, uint64_t address)
{
	const uint64_t *slot = page_slot(thread, address);
	return slot ? load_acquire(slot) : 0;
}

HOT uint32_t value_at(uint64_t page_entry, uint64_t address)
{
	return is_detailed(page_entry) ? *shadow_detail(page_entry, address) : (uint32_t)page_entry;
}

// `count` must not be 0.
HOT void fill(uint32_t *values, uint32_t count, uint32_t value)
{
	// The direction flag is clear at an allocator's entry and return, and see run_strings_up().
	if (count >= WORTH_REP) {
		uint64_t left = count;
		__asm__ volatile("rep stosl" : "+D"(values), "+c"(left) : "a"(value) : "memory");
		return;
	}
	for (uint32_t i = 0; i + 1 < count; i += 2)
		*(volatile value_pair *)&values[i] = value * UINT64_C(0x100000001);
	values[count - 1] = value;
}

// `place` is a value's address, or that of a page's entry plus PAGE_COMPANIONS.
HOT uint32_t *companion(const void *place, int distance)
{
	return pointer_to((uintptr_t)place + distance);
}

HOT const void *companions_of_page(const uint64_t *slot)
{
	return (const char *)slot + PAGE_COMPANIONS;
}

HOT void fill_companions(const void *place, uint32_t count, uint32_t base, uint32_t serial)
{
	fill(companion(place, BASE_DISTANCE), count, base);
	if (agent.tracks_lines)
		fill(companion(place, SERIAL_DISTANCE), count, serial);
}

bool look_up_block(const struct agent_thread *thread, struct logged_access *access)
{
	const uint64_t *slot = page_slot(thread, access->address);
	uint64_t entry = slot ? load_acquire(slot) : 0;
	if (value_at(entry, access->address) <= SHADOW_FLAGS)
		return false;
	const void *place = is_detailed(entry) ? shadow_detail(entry, access->address)
					       : companions_of_page(slot);
	access->base = *companion(place, BASE_DISTANCE);
	access->serial = agent.tracks_lines ? *companion(place, SERIAL_DISTANCE) : 0;
	return true;
}

static COLD uint32_t *new_detail(struct agent_thread *thread)
{
	uint64_t size = VALUES_PER_PAGE * sizeof(uint32_t);
	lock();
	uint32_t *values =
		pointer_to(arena_take(thread, agent.counts_fields ? SERIAL_DISTANCE + size : size));
	unlock();
	return values;
}

// Gives the page a value for every 8 bytes, unless another thread does so first.
static __attribute__((noinline)) uint64_t split_page(struct agent_thread *thread, uint64_t *slot,
						     uint64_t entry, uint64_t page)
{
	const uint32_t firsts = FIRST | FIRST << POOL_SHIFT, lasts = LAST | LAST << POOL_SHIFT,
		       whole = entry;
	uint32_t *values = thread->spare_count ? thread->spare_details[--thread->spare_count]
					       : new_detail(thread);
	if (!values)
		return 0;
	fill(values, VALUES_PER_PAGE, whole & ~(firsts | lasts));
	if (agent.counts_fields)
		fill_companions(values, VALUES_PER_PAGE,
				*companion(companions_of_page(slot), BASE_DISTANCE),
				*companion(companions_of_page(slot), SERIAL_DISTANCE));
	values[0] |= whole & firsts;
	values[VALUES_PER_PAGE - 1] |= whole & lasts;
	uint64_t detailed = (uintptr_t)values - shadow_value_at(0, page);
	if (__atomic_compare_exchange_n(slot, &entry, detailed, false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return detailed;
	thread->spare_details[thread->spare_count++] = values;
	return entry;
}

// Returns the nearest value, from `value` outwards, that a block of this kind may lie in.
static uint32_t parent_of(uint32_t value, bool pooled)
{
	while (value > SHADOW_FLAGS) {
		struct cell first = cell_at(value & -(CELL_GROUP * sizeof(struct cell_counters)));
		struct cell cell = first.key.is_group ? first : cell_at(value);
		bool is_block =
			(cell.key.site_plus_one && !cell.key.is_mapping) || value & (FIRST | LAST);
		if (pooled ? !cell.key.is_pooled : !is_block)
			return value & ~(SHADOW_FLAGS & ~HAS_PARENT);
		value = cell.parent;
	}
	return 0;
}

struct marking {
	uint64_t start;
	uint64_t end;
	uint32_t site_plus_one;
	uint32_t first; // The flags for its ends.
	uint32_t last;
	bool pooled;
	bool is_mapping;
};

HOT struct cell cell_for(const struct marking *block, uint64_t page, uint32_t parent)
{
	return (struct cell){ { .page = page / HEAP_PAGE_SIZE,
				.is_pooled = block->pooled,
				.has_parent = parent != 0,
				.is_mapping = block->is_mapping,
				.site_plus_one = block->site_plus_one },
			      parent };
}

// Marks the pages from `from` that have no entry yet, up to `end` or the end of their group.
// Returns how many.
static __attribute__((noinline)) uint64_t mark_in_group(struct agent_thread *thread,
							const struct marking *block,
							uint64_t *slots, uint64_t from,
							uint64_t end)
{
	uint64_t member = from / HEAP_PAGE_SIZE % CELL_GROUP, count = (end - from) / HEAP_PAGE_SIZE;
	count = count < CELL_GROUP - member ? count : CELL_GROUP - member;
	struct cell cell = cell_for(block, from - member * HEAP_PAGE_SIZE, 0);
	cell.key.is_group = true;
	uint32_t value = find_cell(thread, cell);
	if (!value)
		return 0;
	const uint64_t step = sizeof(struct cell_counters);
	uint64_t entry = SHADOW_WHOLE_PAGE | SHADOW_IN_GROUP | (value + member * step), done = 0;
	for (; done + ENTRIES_AT_ONCE <= count; done += ENTRIES_AT_ONCE) {
		uint64_t bits = 0;
		for (unsigned i = 0; i < ENTRIES_AT_ONCE; i++)
			bits |= slots[done + i];
		if (bits)
			break;
		for (unsigned i = 0; i < ENTRIES_AT_ONCE; i++, entry += step)
			slots[done + i] = entry;
	}
	for (; done < count && !slots[done]; done++, entry += step)
		slots[done] = entry;
	return done;
}

// Returns how many pages from `slots` on it has cleared: those that mark_in_group() marked, up to
// the end of their table.
static __attribute__((noinline)) uint64_t clear_in_groups(uint64_t *slots, uint64_t page)
{
	uint64_t room = (uint32_t)~page / HEAP_PAGE_SIZE + 1, count = 0;
	for (; count + ENTRIES_AT_ONCE <= room; count += ENTRIES_AT_ONCE) {
		uint64_t bits = SHADOW_IN_GROUP;
		for (unsigned i = 0; i < ENTRIES_AT_ONCE; i++)
			bits &= slots[count + i];
		if (!bits)
			break;
	}
	while (count < room && slots[count] & SHADOW_IN_GROUP)
		count++;
	uint64_t left = count;
	__asm__ volatile("rep stosq" : "+D"(slots), "+c"(left) : "a"(UINT64_C(0)) : "memory");
	return count;
}

HOT void mark_page(struct agent_thread *thread, const struct marking *block, uint64_t *slot,
		   uint64_t from, uint64_t to)
{
	uint64_t entry = load_acquire(slot), page = from & -HEAP_PAGE_SIZE;
	uint32_t covered = value_at(entry, from),
		 parent = covered ? parent_of(covered, block->pooled) : 0;
	uint32_t value =
		find_cell(thread, cell_for(block, page, parent)) | (parent ? HAS_PARENT : 0);
	uint32_t first = from == block->start ? block->first : 0,
		 last = to == block->end ? block->last : 0;
	uint32_t kept = block->pooled ? FIRST | LAST : 0;
	if (is_detailed(entry) && to - from == HEAP_PAGE_SIZE && !block->pooled &&
	    thread->spare_count < LENGTH_OF(thread->spare_details)) {
		thread->spare_details[thread->spare_count++] = shadow_detail(entry, page);
		entry = 0;
	}
	if (!is_detailed(entry) && to - from == HEAP_PAGE_SIZE) {
		*slot = SHADOW_WHOLE_PAGE | value | first | last | (covered & kept);
		return;
	}
	if (!is_detailed(entry) && !is_detailed(entry = split_page(thread, slot, entry, page)))
		return;
	uint32_t *values = shadow_detail(entry, from), count = (to - from) / 8;
	first |= values[0] & kept;
	last |= values[count - 1] & kept;
	fill(values, count, value);
	values[count - 1] = value | last;
	values[0] = value | first | (count == 1 ? last : 0);
}

// Sets the companions of the values of a block that has just been marked.
static __attribute__((noinline)) void place_fields(struct agent_thread *thread, uint32_t site,
						   uint64_t start, uint64_t size, bool is_mapping)
{
	struct field_place placement = place_block(thread, site, start, size);
	placement.is_mapping = is_mapping;
	uint64_t end = (start + size + 7) & -8, *slot;
	for (uint64_t from = start & -8, to; from < end && (slot = page_slot(thread, from));
	     from = to) {
		uint64_t page = from & -HEAP_PAGE_SIZE, entry = load_acquire(slot);
		to = page + HEAP_PAGE_SIZE < end ? page + HEAP_PAGE_SIZE : end;
		fill_companions(is_detailed(entry) ? shadow_detail(entry, from)
						   : companions_of_page(slot),
				is_detailed(entry) ? (to - from) / 8 : 1,
				field_base(&placement, page), placement.serial);
	}
}

static void mark(struct agent_thread *thread, const struct marking *block)
{
	// The first and the last page bear flags.
	uint64_t last_page = (block->end - 1) & -HEAP_PAGE_SIZE;
	bool takes_groups = !block->pooled &&
			    (block->end - block->start) / HEAP_PAGE_SIZE >= LEAST_PAGES_FOR_GROUPS;
	for (uint64_t from = block->start; from < block->end;) {
		uint64_t *slot = page_slot(thread, from);
		if (!slot && create_chunk(thread, from >> 32))
			slot = page_slot(thread, from);
		if (!slot)
			return;
		uint64_t marked = takes_groups && from > block->start && from < last_page && !*slot
					  ? mark_in_group(thread, block, slot, from, last_page)
					  : 0;
		if (marked) {
			from += marked * HEAP_PAGE_SIZE;
			continue;
		}
		uint64_t page_end = (from | (HEAP_PAGE_SIZE - 1)) + 1;
		mark_page(thread, block, slot, from, page_end < block->end ? page_end : block->end);
		from = page_end;
	}
}

// Most blocks lie within one page that is detailed already, and cover nothing up.
HOT bool mark_small_block(struct agent_thread *thread, uint64_t block, uint64_t size, uint32_t site)
{
	uint64_t entry = shadow_page(thread, block);
	if (!is_detailed(entry) || block % HEAP_PAGE_SIZE + size >= HEAP_PAGE_SIZE)
		return false;
	uint32_t *values = shadow_detail(entry, block), count = (block % 8 + size + 7) / 8;
	if (values[0] || (site + 1) >> CELL_SITE_BITS)
		return false;
	uint32_t value = find_cell(
		thread, cell_for(&(struct marking){ .site_plus_one = site + 1 }, block, 0));
	fill(values, count, value);
	values[count - 1] = value | LAST;
	values[0] = value | (count == 1 ? FIRST | LAST : FIRST);
	return true;
}

static __attribute__((noinline)) void mark_any_block(struct agent_thread *thread, uint64_t block,
						     uint64_t size, struct site site, bool pooled)
{
	if ((site.id + 1) >> CELL_SITE_BITS) {
		ask(thread, REQUEST_OUT_OF_MEMORY, 0, 0);
		return;
	}
	unsigned shift = pooled ? POOL_SHIFT : 0;
	mark(thread, &(struct marking){ block & -8, (block + size + 7) & -8, site.id + 1,
					FIRST << shift, LAST << shift, pooled, false });
}

INLINED_IN_AGENT void host_block_begins(struct recorder *recorder, uint64_t block, uint64_t size,
					struct site site, bool pooled)
{
	struct agent_thread *thread = thread_of(recorder);
	if (!thread->cell_bytes || !site.watched || size < agent.settings.min_size || !size ||
	    (block | size) >> 47)
		return;
	if (pooled || !mark_small_block(thread, block, size, site.id))
		mark_any_block(thread, block, size, site, pooled);
	if (agent.counts_fields)
		place_fields(thread, site.id, block, size, false);
}

// Clears values up to the block's last or the page's end, and returns how many.
HOT uint32_t clear_values(uint32_t *values, uint32_t room, bool pooled, bool *ret_ended)
{
	uint32_t last = pooled ? LAST << POOL_SHIFT : LAST, kept = pooled ? FIRST | LAST : 0;
	uint32_t parent = values[0] & HAS_PARENT ? parent_of(cell_at(values[0]).parent, pooled) : 0;
	uint32_t i = 0;
	for (; !parent && i + 4 <= room; i += 4) {
		value_pair *pairs = (value_pair *)&values[i];
		if ((pairs[0] | pairs[1]) & last * UINT64_C(0x100000001) || !values[i + 3])
			break;
		*(volatile value_pair *)&pairs[0] = 0;
		*(volatile value_pair *)&pairs[1] = 0;
	}
	for (; i < room && !*ret_ended; i++) {
		*ret_ended = values[i] & last || !values[i];
		values[i] = parent | (values[i] & kept);
	}
	return i;
}

static __attribute__((noinline)) struct ended_block clear_any_block(struct agent_thread *thread,
								    const struct active_call *call)
{
	struct ended_block ended = { 0, NO_ID };
	bool pooled = call->hook.family == FAMILY_POOL, done = false;
	uint64_t start = call->pointer & -8, at = start, entry = shadow_page(thread, at);
	uint32_t value = value_at(entry, at);
	if (!(value & (pooled ? FIRST << POOL_SHIFT : FIRST)) ||
	    (!is_detailed(entry) && at % HEAP_PAGE_SIZE))
		return ended;
	bool uncovers = value & HAS_PARENT;
	// The log must be summed while its blocks are live, if they are to be found shared.
	if (agent.tracks_lines &&
	    thread->lines.log_used >= BUSY_STORES * sizeof(struct logged_access))
		sum_log(thread);
	if (call->hook.kind != KIND_FREE &&
	    value / sizeof(struct cell_counters) >= agent.generation.first_cell)
		ended.site = (uint32_t)cell_at(value).key.site_plus_one - 1;
	for (uint64_t *slot; !done && (slot = page_slot(thread, at));) {
		if (is_detailed(*slot)) {
			uint32_t room = VALUES_PER_PAGE - at % HEAP_PAGE_SIZE / 8;
			at += UINT64_C(8) *
			      clear_values(shadow_detail(*slot, at), room, pooled, &done);
			continue;
		}
		if (*slot & SHADOW_IN_GROUP && !pooled) {
			at += HEAP_PAGE_SIZE * clear_in_groups(slot, at);
			continue;
		}
		value = *slot;
		clear_values(&value, 1, pooled, &done);
		*slot = value ? SHADOW_WHOLE_PAGE | value : 0;
		at += HEAP_PAGE_SIZE;
	}
	ended.size = at - start;
	if (uncovers && agent.counts_fields)
		place_fields(thread, NO_ID, start, ended.size, false);
	return ended;
}

// This is for a block that ends on its first page within a few values, and covers nothing up.
HOT bool clear_small_block(const struct agent_thread *thread, uint64_t block)
{
	enum { MOST_VALUES = 32 };
	uint64_t entry = shadow_page(thread, block);
	if (!is_detailed(entry) || block % HEAP_PAGE_SIZE / 8 > VALUES_PER_PAGE - MOST_VALUES)
		return false;
	uint32_t *values = shadow_detail(entry, block), value = values[0] & ~(FIRST | LAST);
	if ((values[0] & SHADOW_FLAGS & ~LAST) != FIRST)
		return false;
	uint32_t count = 1;
	if (!(values[0] & LAST)) {
		while (count < MOST_VALUES - 1 && values[count] == value)
			count++;
		if (values[count++] != (value | LAST))
			return false;
	}
	fill(values, count, 0);
	return true;
}

INLINED_IN_AGENT struct ended_block host_block_ends(struct recorder *recorder,
						    const struct active_call *call)
{
	struct agent_thread *thread = thread_of(recorder);
	if (!thread->cell_bytes ||
	    (call->hook.kind == KIND_FREE && call->hook.family != FAMILY_POOL &&
	     !agent.tracks_lines && clear_small_block(thread, call->pointer)))
		return (struct ended_block){ 0, NO_ID };
	return clear_any_block(thread, call);
}

// Mappings may use half of the chunks and some of the cells. The rest are kept for blocks, since
// tracing ends if those cannot be marked.
COLD bool host_mapping_begins(struct recorder *recorder, struct range range, struct site site)
{
	enum { MAX_CELLS_FOR_MAPPINGS = 1 << 24 };
	struct agent_thread *thread = thread_of(recorder);
	if (!thread->cell_bytes || !site.watched ||
	    range.end - range.start < agent.settings.min_size || range.end > USER_SPACE_END ||
	    (site.id + 1) >> CELL_SITE_BITS || agent.cell_count > MAX_CELLS_FOR_MAPPINGS ||
	    (agent.chunk_count >= MAX_SHADOW_CHUNKS / 2 &&
	     !(page_slot(thread, range.start) && page_slot(thread, range.end - 1))))
		return false;
	mark(thread, &(struct marking){ range.start & -8, (range.end + 7) & -8, site.id + 1,
					.is_mapping = true });
	if (agent.counts_fields)
		place_fields(thread, NO_ID, range.start, range.end - range.start, true);
	return true;
}

// Only the break can end within a page, and the kernel keeps that page.
COLD void host_mapping_ends(struct recorder *recorder, struct range range)
{
	struct agent_thread *thread = thread_of(recorder);
	for (uint64_t page = (range.start + HEAP_PAGE_SIZE - 1) & -HEAP_PAGE_SIZE;
	     thread->cell_bytes && page < range.end; page += HEAP_PAGE_SIZE) {
		uint64_t *entry = page_slot(thread, page);
		if (!entry) {
			page = (page | UINT32_MAX) & -HEAP_PAGE_SIZE;
		} else if (*entry) {
			if (is_detailed(*entry) &&
			    thread->spare_count < LENGTH_OF(thread->spare_details))
				thread->spare_details[thread->spare_count++] =
					shadow_detail(*entry, page);
			*entry = 0;
		}
	}
}

static COLD void equip_thread(struct agent_thread *thread)
{
	lock();
	bool mapped = map_thread_counters(thread);
	for (uint32_t i = 0; mapped && i < agent.chunk_count; i++)
		directory_of(thread)[agent.chunks[i].index] =
			shadow_chunk_of(agent.chunks[i].pages);
	unlock();
}

// One thread marks the old heap; the others wait, since they might allocate in it.
static COLD void mark_old_heap(struct agent_thread *thread)
{
	if (__atomic_exchange_n(&agent.old_heap_claimed, true, __ATOMIC_ACQ_REL)) {
		for (uint32_t count; (count = load_acquire(&agent.old_heap_count));)
			wait_while(&agent.old_heap_count, count);
		return;
	}
	for (uint32_t i = 0; thread->cell_bytes && i < agent.old_heap_count; i++) {
		struct range span = agent.old_heap[i];
		mark(thread, &(struct marking){ .start = span.start, .end = span.end });
		if (agent.counts_fields)
			place_fields(thread, NO_ID, span.start, span.end - span.start, false);
	}
	store_release(&agent.old_heap_count, 0);
	wake_all(&agent.old_heap_count);
}

void join_watch(struct agent_thread *thread)
{
	if (thread->accessor_bytes < agent.accessor_bytes)
		equip_thread(thread);
	if (load_acquire(&agent.old_heap_count))
		mark_old_heap(thread);
}
