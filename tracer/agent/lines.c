// Sums each thread's log of accesses by cache line, and notes the lines that threads share.
//
// A thread's sums are its own, so that counting causes no sharing itself. They are kept apart for
// each block, by its serial number, so that memory which is freed and reused is not taken for
// shared. Threads meet only as a count doubles: each then leaves a claim on the line, and looks at
// the one before. The sums of a freed block are dropped unless such a meeting marked it.
#include "tracer/agent/agent.h"

enum { FIRST_USE_CAPACITY = 1 << 9, CACHED_USES = 1 << 12, MAX_USE_CAPACITY = 1 << 22 };
// Marks keep the sums of freed blocks, so they are limited. The last are kept for the busiest.
enum { MANY_MARKS = 1 << 15, MAX_MARKS = 1 << 17, VERY_BUSY_ACCESSES = 1 << 16 };
enum { LINES_PER_PAGE = HEAP_PAGE_SIZE / LINE_SIZE };

union claim {
	uint64_t word;
	struct {
		uint32_t serial;
		uint32_t thread_plus_one : 25;
		uint32_t offset : 6; // Of a byte of the block.
		uint32_t writes : 1;
	};
};

HOT struct line_use *uses_of(const struct line_tracker *lines)
{
	return pointer_to(lines->uses);
}

static uint64_t storage_size(uint64_t capacity)
{
	return capacity * (sizeof(struct line_use) + 2 * sizeof(uint32_t));
}

HOT uint32_t *index_slot(const struct line_tracker *lines, uint64_t hash)
{
	return (uint32_t *)(uses_of(lines) + lines->capacity) + (hash & (2 * lines->capacity - 1));
}

HOT uint64_t hash_of(const struct logged_access *access, uint32_t thread)
{
	return line_key(access->address, access->serial + thread);
}

// Returns the slot of the index that holds the use's position plus one, or the empty one where it
// belongs.
HOT uint32_t *slot_of_use(const struct line_tracker *lines, const struct logged_access *access,
			  uint32_t thread)
{
	for (uint64_t hash = hash_of(access, thread);; hash++) {
		uint32_t *slot = index_slot(lines, hash);
		if (!*slot || is_use_of(&uses_of(lines)[*slot - 1], access, thread))
			return slot;
	}
}

static bool is_live(const struct agent_thread *thread, uint64_t address, uint32_t serial)
{
	struct logged_access now = { .address = address };
	return look_up_block(thread, &now) && now.serial == serial;
}

static uint64_t group_of(uint64_t address, uint32_t serial)
{
	return table_find(&agent.generation.shared_lines, line_key(address, serial));
}

static void drop_uses(struct agent_thread *thread, bool drops_idle)
{
	struct line_tracker *lines = &thread->lines;
	uint32_t kept = 0;
	for (uint32_t i = 0; i < lines->count; i++) {
		const struct line_use *use = &uses_of(lines)[i];
		if (!is_busy(use) && drops_idle)
			continue;
		// The area's earlier threads have ended, so their sums can grow no more.
		if ((use->thread == lines->thread && is_live(thread, use->address, use->serial)) ||
		    (is_busy(use) && group_of(use->address, use->serial)))
			uses_of(lines)[kept++] = *use;
	}
	lines->count = kept;
}

static void grow_uses(struct agent_thread *thread)
{
	struct line_tracker *lines = &thread->lines;
	const struct line_use *old = uses_of(lines);
	uint32_t old_capacity = lines->capacity;
	uint32_t capacity = old_capacity ? 2 * old_capacity : FIRST_USE_CAPACITY;
	lock();
	struct line_use *uses = pointer_to(arena_take(thread, storage_size(capacity)));
	unlock();
	if (!uses)
		return;
	for (uint32_t i = 0; i < lines->count; i++)
		uses[i] = old[i];
	store_release(&lines->uses, (uintptr_t)uses);
	lines->capacity = capacity;
	table_discard(thread, old, storage_size(old_capacity));
}

static COLD bool make_room(struct agent_thread *thread)
{
	struct line_tracker *lines = &thread->lines;
	drop_uses(thread, false);
	if (lines->count >= lines->capacity / 2 && lines->capacity < MAX_USE_CAPACITY) {
		grow_uses(thread);
	} else if (lines->count >= lines->capacity / 2) {
		agent.generation.has_lost_lines = true;
		drop_uses(thread, true);
		lines->count =
			lines->count < lines->capacity / 2 ? lines->count : lines->capacity / 2;
	}
	volatile uint32_t *slots = index_slot(lines, 0);
	for (uint32_t i = 0; i < 2 * lines->capacity; i++)
		slots[i] = 0;
	for (uint32_t i = 0; i < lines->count; i++) {
		const struct line_use *use = &uses_of(lines)[i];
		struct logged_access first = { use->address, use->base, use->serial, { 0 } };
		*slot_of_use(lines, &first, use->thread) = i + 1;
	}
	return lines->count < lines->capacity;
}

static uint64_t *claims_of_page(struct agent_thread *thread, uint64_t address)
{
	struct table *table = &agent.generation.claims;
	uint64_t key = line_key(address & -HEAP_PAGE_SIZE, 0), claims = table_find(table, key);
	if (claims)
		return pointer_to(claims);
	lock();
	claims = table_find(table, key);
	if (!claims && (claims = arena_take(thread, LINES_PER_PAGE * sizeof(uint64_t))))
		table_add(thread, table, key, claims);
	unlock();
	return pointer_to(claims);
}

// Puts two blocks' parts of a line, which may be the same, in one group.
static void mark_shared(struct agent_thread *thread, const struct line_use *use, uint32_t other)
{
	struct table *marks = &agent.generation.shared_lines;
	const uint32_t serials[] = { other, use->serial };
	bool is_very_busy = use->counts[0] + use->counts[1] >= VERY_BUSY_ACCESSES;
	if (group_of(use->address, other) && group_of(use->address, use->serial))
		return;
	if (marks->count >= (is_very_busy ? MAX_MARKS : MANY_MARKS)) {
		agent.generation.has_lost_lines = true;
		return;
	}
	lock();
	uint64_t group = group_of(use->address, other) ?: group_of(use->address, use->serial);
	for (size_t i = 0; i < LENGTH_OF(serials); i++) {
		if (!group_of(use->address, serials[i]))
			table_add(thread, marks, line_key(use->address, serials[i]),
				  group ?: line_key(use->address, other));
	}
	unlock();
}

static COLD void claim_line(struct agent_thread *thread, const struct line_use *use)
{
	uint64_t *claims = claims_of_page(thread, use->address);
	if (!claims)
		return;
	union claim own = { .serial = use->serial,
			    use->thread + 1,
			    use->address % LINE_SIZE,
			    use->counts[true] >= BUSY_STORES };
	union claim other = { __atomic_exchange_n(
		&claims[use->address / LINE_SIZE % LINES_PER_PAGE], own.word, __ATOMIC_RELAXED) };
	if (!other.word || other.thread_plus_one == own.thread_plus_one ||
	    !(own.writes || other.writes || group_of(use->address, other.serial)))
		return;
	if (other.serial == own.serial ||
	    (is_live(thread, use->address, own.serial) &&
	     is_live(thread, (use->address & -LINE_SIZE) + other.offset, other.serial)))
		mark_shared(thread, use, other.serial);
}

HOT void add_access(struct agent_thread *thread, const struct logged_access *access, uint64_t count,
		    uint64_t after, uint64_t by)
{
	struct line_tracker *lines = &thread->lines;
	if (access->base & BASE_OF_MAPPING ||
	    (lines->count == lines->capacity && !make_room(thread)))
		return;
	uint32_t *slot = slot_of_use(lines, access, lines->thread);
	if (!*slot) {
		uses_of(lines)[lines->count] =
			(struct line_use){ access->address, access->base, access->serial,
					   lines->thread, .first_used_by = by };
		store_release(&lines->count, lines->count + 1);
		*slot = lines->count;
	}
	struct line_use *use = &uses_of(lines)[*slot - 1];
	bool was_busy = is_busy(use);
	if ((add_to_use(use, access, count, after) || !was_busy) && is_busy(use))
		claim_line(thread, use);
}

// A forked child inherits its parent's sums, which it must not report.
static void forget_parent(struct line_tracker *lines)
{
	if (lines->seed == agent.generation.seed)
		return;
	lines->count = lines->capacity = 0;
	store_release(&lines->seed, agent.generation.seed);
}

// In a table that outgrows the caches, the log's misses can all be under way at once.
static void prefetch_uses(const struct line_tracker *lines, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		if (lines->log[i].base & BASE_OF_MAPPING)
			continue;
		uint32_t position = *index_slot(lines, hash_of(&lines->log[i], lines->thread));
		__builtin_prefetch(&uses_of(lines)[position - (position != 0)]);
		__builtin_prefetch((const char *)&uses_of(lines)[position] - 1);
	}
}

void sum_log(struct agent_thread *thread)
{
	struct line_tracker *lines = &thread->lines;
	uint64_t count = lines->log_used / sizeof(*lines->log), now = ordered_ticks();
	bool ran_down = run_strings_up();
	forget_parent(lines);
	lines->log_used = 0;
	if (lines->capacity > CACHED_USES)
		prefetch_uses(lines, count);
	for (uint64_t i = 0; i < count; i++)
		add_access(thread, &lines->log[i], 1, lines->log_began, now);
	lines->log_began = now;
	restore_direction(ran_down);
}

void count_lines(struct agent_thread *thread, struct logged_access access, uint64_t count)
{
	uint64_t width = access.kind.last_byte + 1, now = ordered_ticks();
	bool ran_down = run_strings_up();
	forget_parent(&thread->lines);
	while (count && !(access.base & BASE_OF_MAPPING)) {
		uint64_t room = (LINE_SIZE - access.address % LINE_SIZE + width - 1) / width;
		uint64_t here = room < count ? room : count;
		add_access(thread, &access, here, thread->lines.log_began, now);
		access.address += here * width;
		count -= here;
	}
	restore_direction(ran_down);
}
