// Sums each thread's log of accesses by cache line, and notes the lines that threads share.
//
// A thread's sums are its own, so that counting causes no sharing itself. They are kept apart for
// each block, by its serial number, so that memory which is freed and reused is not taken for
// shared. Threads meet only as a count doubles: each then leaves a claim on the line, and looks at
// the one before. The sums of a freed block are dropped unless such a meeting marked it.
#include "tracer/agent/agent.h"

enum { FIRST_USE_CAPACITY = 1 << 9, MAX_USE_CAPACITY = 1 << 22 };
// Two indexes follow the uses. The first is a hash table with twice as many slots. A slot has a
// position plus one, and above that some bits of the hash, which spare most looks at a wrong use.
// The second has the position of a recent use, by the low bits of an address.
enum { POSITION_MASK = 2 * MAX_USE_CAPACITY - 1, RECENT_USES = 1 << 12, RECENT_GRAIN = 32 };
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
	return capacity * (sizeof(struct line_use) + 2 * sizeof(uint32_t)) +
	       RECENT_USES * sizeof(uint32_t);
}

HOT uint32_t *index_slot(const struct line_tracker *lines, uint64_t hash)
{
	return (uint32_t *)(uses_of(lines) + lines->capacity) + (hash & (2 * lines->capacity - 1));
}

HOT uint32_t *recent_uses(const struct line_tracker *lines)
{
	return index_slot(lines, 0) + 2 * (uint64_t)lines->capacity;
}

HOT uint64_t recent_place(uint64_t address)
{
	return address / RECENT_GRAIN % RECENT_USES;
}

HOT uint64_t hash_of(const struct logged_access *access, uint32_t thread)
{
	uint64_t key = access->address / LINE_SIZE ^ (uint64_t)(access->serial + thread) << 24;
	uint64_t hash = key * UINT64_C(0x9e3779b97f4a7c15);
	return hash >> 41 | hash << 23;
}

HOT uint32_t tag_of(uint64_t hash)
{
	return (uint32_t)(hash >> 32) & ~POSITION_MASK;
}

// Returns the next slot from `hash` on that is empty or has its tag, and moves the hash there.
HOT uint32_t *next_candidate(const struct line_tracker *lines, uint64_t *hash, uint32_t tag)
{
	for (;; ++*hash) {
		uint32_t *slot = index_slot(lines, *hash);
		if (!*slot || (*slot & ~POSITION_MASK) == tag)
			return slot;
	}
}

// Returns the slot that holds the use, or the empty one where it belongs.
HOT uint32_t *slot_of_use(const struct line_tracker *lines, const struct logged_access *access,
			  uint32_t thread)
{
	uint64_t hash = hash_of(access, thread);
	for (uint32_t tag = tag_of(hash);; hash++) {
		uint32_t *slot = next_candidate(lines, &hash, tag);
		if (!*slot ||
		    is_use_of(&uses_of(lines)[(*slot & POSITION_MASK) - 1], access, thread))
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
	for (uint32_t i = 0; lines->capacity && i < 2 * lines->capacity + RECENT_USES; i++)
		slots[i] = 0;
	for (uint32_t i = 0; i < lines->count; i++) {
		const struct line_use *use = &uses_of(lines)[i];
		struct logged_access first = { use->address, use->base, use->serial, { 0 } };
		*slot_of_use(lines, &first, use->thread) =
			tag_of(hash_of(&first, use->thread)) | (i + 1);
	}
	// An entry of the recent ones that is 0 must not find a use that has been dropped.
	if (!lines->count && lines->capacity)
		uses_of(lines)->address = 0;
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

HOT void add_and_claim(struct agent_thread *thread, struct line_use *use,
		       const struct logged_access *access, uint64_t count)
{
	bool was_busy = is_busy(use);
	if ((add_to_use(use, access, count, thread->lines.log_began) || !was_busy) && is_busy(use))
		claim_line(thread, use);
}

HOT void add_access(struct agent_thread *thread, const struct logged_access *access, uint64_t count,
		    uint64_t now)
{
	struct line_tracker *lines = &thread->lines;
	if (lines->count == lines->capacity && !make_room(thread))
		return;
	uint32_t *slot = slot_of_use(lines, access, lines->thread);
	if (!*slot) {
		uses_of(lines)[lines->count] =
			(struct line_use){ access->address, access->base, access->serial,
					   lines->thread, .first_used_by = now };
		store_release(&lines->count, lines->count + 1);
		*slot = tag_of(hash_of(access, lines->thread)) | lines->count;
	}
	uint32_t position = (*slot & POSITION_MASK) - 1;
	recent_uses(lines)[recent_place(access->address)] = position;
	add_and_claim(thread, &uses_of(lines)[position], access, count);
}

// A forked child inherits its parent's sums, which it must not report.
static void forget_parent(struct line_tracker *lines)
{
	if (lines->seed == agent.generation.seed)
		return;
	lines->count = lines->capacity = 0;
	store_release(&lines->seed, agent.generation.seed);
}

// Returns false unless the access is a load after which nothing is to be sampled or claimed.
HOT bool add_quiet_load(struct line_use *use, const struct logged_access *access)
{
	uint64_t loads = use->counts[false] + 1;
	if (access->kind.store || !(loads & (loads - 1)) ||
	    loads + use->counts[true] == BUSY_ACCESSES)
		return false;
	use->counts[false] = loads;
	mark_bytes(use, access, 1);
	return true;
}

// Adds the accesses of recent uses, and moves the others to the front of the log. Returns how many
// those are.
static __attribute__((noinline)) uint64_t sum_recent(struct agent_thread *thread, uint64_t count)
{
	struct line_tracker *lines = &thread->lines;
	struct line_use *uses = uses_of(lines);
	const uint32_t *recent = recent_uses(lines), id = lines->thread;
	struct logged_access *left = lines->log;
	for (const struct logged_access *access = lines->log, *end = access + count; access < end;
	     access++) {
		struct line_use *use = &uses[recent[recent_place(access->address)]];
		if (__builtin_expect(!is_use_of(use, access, id), false)) {
			if (!(access->base & BASE_OF_MAPPING))
				*left++ = *access;
		} else if (!add_quiet_load(use, access)) {
			add_and_claim(thread, use, access, 1);
		}
	}
	return left - lines->log;
}

// In a table that outgrows the caches, the log's misses can all be under way at once.
static void prefetch_uses(const struct line_tracker *lines, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		__builtin_prefetch(index_slot(lines, hash_of(&lines->log[i], lines->thread)));
	for (uint64_t i = 0; i < count; i++) {
		uint64_t hash = hash_of(&lines->log[i], lines->thread);
		uint32_t position = *next_candidate(lines, &hash, tag_of(hash)) & POSITION_MASK;
		const struct line_use *use = &uses_of(lines)[position - (position != 0)];
		__builtin_prefetch(use);
		__builtin_prefetch(&use->last_stored_after);
	}
}

void sum_log(struct agent_thread *thread)
{
	enum { CACHED_USES = 1 << 12 };
	struct line_tracker *lines = &thread->lines;
	uint64_t count = lines->log_used / sizeof(*lines->log), now = ordered_ticks();
	bool ran_down = run_strings_up();
	forget_parent(lines);
	lines->log_used = 0;
	count = lines->capacity || make_room(thread) ? sum_recent(thread, count) : 0;
	if (lines->capacity > CACHED_USES)
		prefetch_uses(lines, count);
	for (uint64_t i = 0; i < count; i++)
		add_access(thread, &lines->log[i], 1, now);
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
		add_access(thread, &access, here, now);
		access.address += here * width;
		count -= here;
	}
	restore_direction(ran_down);
}
