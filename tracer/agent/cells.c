// Numbers the cells, the (page, site) pairs, and gives every thread counters for them.
//
// They can be many, so their table holds only shadow values, and is checked against the records.
// Like the agent's other tables, it is read without a lock.
#include "tracer/agent/agent.h"

// A thread numbers its new cells from a page of counters of its own, so that the others, which
// seldom touch those blocks, need no memory for them.
enum { CELL_BATCH = HEAP_PAGE_SIZE / sizeof(struct cell_counters) };
enum { FIRST_CELL_CAPACITY = 1 << 14, FIRST_LOG_CELL_SLOTS = 12 };
#define MAX_CELLS ((THREAD_STRIDE - GIB / 4) / sizeof(struct cell_counters))

static bool map_counters(struct agent_thread *thread, uint64_t start, uint64_t end)
{
	return start == end || ask(thread, REQUEST_MAP_COUNTERS, start, end);
}

static bool grow_cell_counters(struct agent_thread *thread, struct agent_thread *owner,
			       uint64_t capacity)
{
	uint64_t size = capacity * sizeof(struct cell_counters);
	if (size <= owner->cell_bytes)
		return true;
	if (!map_counters(thread, gs_base(owner) + owner->cell_bytes, gs_base(owner) + size))
		return false;
	owner->cell_bytes = size;
	return true;
}

static COLD bool grow_cells(struct agent_thread *thread, uint64_t needed)
{
	uint64_t capacity = (needed + needed / 2 + FIRST_CELL_CAPACITY) & -FIRST_CELL_CAPACITY;
	if (capacity > MAX_CELLS) {
		ask(thread, REQUEST_OUT_OF_MEMORY, 0, 0);
		return false;
	}
	FOR_EACH_JOINED_THREAD (other) {
		if (!grow_cell_counters(thread, other, capacity))
			return false;
	}
	if (!ask(thread, REQUEST_MAP, (uintptr_t)records_of(agent.cell_capacity),
		 (uintptr_t)records_of(capacity)))
		return false;
	agent.cell_capacity = capacity;
	return true;
}

bool map_thread_counters(struct agent_thread *thread)
{
	uint64_t top = gs_base(thread) + SHADOW_DIRECTORY;
	uint64_t needed = agent.counts_fields ? CELLS_PER_AREA : 0;
	if ((!agent.cell_capacity && !grow_cells(thread, needed)) ||
	    !map_counters(thread, top - agent.accessor_bytes, top - thread->accessor_bytes))
		return false;
	thread->accessor_bytes = agent.accessor_bytes;
	return grow_cell_counters(thread, thread, agent.cell_capacity);
}

// Id 0 stands for no cell.
uint32_t take_cell_ids(struct agent_thread *thread, uint32_t count)
{
	// With --layout the first area stays empty, since a field base that is still 0 leads there.
	uint32_t lowest = agent.counts_fields ? CELLS_PER_AREA
					      : LOWEST_SHADOW_VALUE / sizeof(struct cell_counters);
	uint32_t id = ((agent.cell_count ? agent.cell_count : lowest) + count - 1) & -count;
	if (id + count > agent.cell_capacity && !grow_cells(thread, id + count))
		return 0;
	agent.cell_count = id + count;
	return id;
}

static uint32_t take_one_id(struct agent_thread *thread)
{
	if (thread->next_cell % CELL_BATCH == 0 || thread->next_cell < agent.generation.first_cell)
		thread->next_cell = take_cell_ids(thread, CELL_BATCH);
	return thread->next_cell ? thread->next_cell++ : 0;
}

// The top bits pick the slot, and the lowest take the place of the value's flags there.
HOT uint64_t hash_cell(struct cell cell)
{
	return stack_hash_step(cell.key.word, (uint64_t)cell.parent << 24);
}

// Returns the cell's value, or else 0 and the empty slot where it belongs.
HOT uint32_t probe_cells(const struct agent_thread *thread, uint64_t packed, struct cell cell,
			 uint32_t **ret_slot)
{
	uint32_t *slots = pointer_to(packed & ~(uint64_t)TABLE_LOG_MASK);
	uint64_t hash = hash_cell(cell), mask = table_length(packed) - 1;
	for (uint64_t i = hash >> (64 - (packed & TABLE_LOG_MASK));; i = (i + 1) & mask) {
		uint32_t found = load_acquire(&slots[i]), value = found & ~SHADOW_FLAGS;
		*ret_slot = &slots[i];
		if (!found)
			return 0;
		if ((found ^ hash) & SHADOW_FLAGS)
			continue;
		// The program is about to use its new block.
		__builtin_prefetch(pointer_to(gs_base(thread) + value));
		struct cell known = cell_at(value);
		if (known.key.word == cell.key.word && known.parent == cell.parent)
			return value;
	}
}

static void list_cell(const struct agent_thread *thread, uint64_t packed, uint32_t value)
{
	uint32_t *slot;
	probe_cells(thread, packed, cell_at(value), &slot);
	store_release(slot, value | (hash_cell(cell_at(value)) & SHADOW_FLAGS));
}

static COLD bool grow_cell_table(struct agent_thread *thread)
{
	struct table *table = &agent.generation.cells;
	uint64_t old = table->slots,
		 log_length = old ? (old & TABLE_LOG_MASK) + 1 : FIRST_LOG_CELL_SLOTS;
	uint64_t memory = arena_take(thread, sizeof(uint32_t) << log_length);
	if (!memory)
		return false;
	const uint32_t *slots = pointer_to(old & ~(uint64_t)TABLE_LOG_MASK);
	for (uint64_t i = 0; i < table_length(old); i++) {
		if (slots[i])
			list_cell(thread, memory | log_length, slots[i] & ~SHADOW_FLAGS);
	}
	store_release(&table->slots, memory | log_length);
	table_discard(thread, slots, table_length(old) * sizeof(*slots));
	return true;
}

HOT uint32_t look_up_cell(const struct agent_thread *thread, struct cell cell)
{
	uint64_t packed = load_acquire(&agent.generation.cells.slots);
	uint32_t *slot;
	return packed ? probe_cells(thread, packed, cell, &slot) : 0;
}

static void record_cell(uint32_t id, struct cell cell)
{
	records_of(id)->keys[id % CELL_GROUP] = cell.key;
	if (cell.parent)
		records_of(id)->parents[id % CELL_GROUP] = cell.parent;
}

static COLD uint32_t create_cell(struct agent_thread *thread, struct cell cell)
{
	struct table *table = &agent.generation.cells;
	lock();
	uint32_t value = look_up_cell(thread, cell);
	if (!value &&
	    (8 * table->count < 5 * table_length(table->slots) || grow_cell_table(thread))) {
		uint32_t id =
			cell.key.is_group ? take_cell_ids(thread, CELL_GROUP) : take_one_id(thread);
		value = id * sizeof(struct cell_counters);
		if (value) {
			record_cell(id, cell);
			list_cell(thread, table->slots, value);
			table->count++;
		}
	}
	unlock();
	return value;
}

INLINED_IN_AGENT uint32_t find_cell(struct agent_thread *thread, struct cell cell)
{
	return look_up_cell(thread, cell) ?: create_cell(thread, cell);
}
