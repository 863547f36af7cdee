// Gathers every thread's uses of the lines that the agent has marked as shared, and keeps the
// groups of blocks in which one thread's stores disturb another.
#include "tracer/supervisor/counters/line_readout.h"

#include "tracer/base/order.h"
#include "tracer/supervisor/counters/readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/space.h"

enum { USES_AT_ONCE = 4096, MAX_LINES_SENT = 10000 };

struct grouped_use {
	struct line_use use;
	uint64_t group;
	uint32_t successor; // The first thread that was made after its own had ended, or NO_ID.
};

static uint64_t group_of(const struct map *groups, uint64_t address, uint32_t serial)
{
	const uint64_t *group = map_find(groups, line_key(address, serial));
	return group ? *group : 0;
}

// The log holds what the thread has done since the agent last summed it.
static void add_log(const struct line_tracker *lines, const struct map *groups, GArray *uses,
		    guint first)
{
	for (size_t i = 0; i < MIN(lines->log_used / sizeof(*lines->log), G_N_ELEMENTS(lines->log));
	     i++) {
		const struct logged_access *access = &lines->log[i];
		for (guint j = first;
		     j < uses->len && group_of(groups, access->address, access->serial); j++) {
			struct line_use *use = &g_array_index(uses, struct grouped_use, j).use;
			if (is_use_of(use, access, lines->thread))
				add_to_use(use, access, 1, lines->log_began);
		}
	}
}

static void read_area(struct space *space, uint32_t area, uint64_t seed, const struct map *groups,
		      GArray *uses)
{
	g_autofree struct line_tracker *lines = g_new0(struct line_tracker, 1);
	g_autofree struct line_use *batch = g_new(struct line_use, USES_AT_ONCE);
	space_read(space, AREA_ADDRESS(space->agent, area, lines), lines, sizeof(*lines));
	if (lines->seed != seed)
		return;
	guint first = uses->len;
	for (size_t done = 0, count = 1; count && done < lines->count; done += count) {
		count = space_read(space, lines->uses + done * sizeof(*batch), batch,
				   MIN(lines->count - done, USES_AT_ONCE) * sizeof(*batch)) /
			sizeof(*batch);
		for (size_t i = 0; i < count; i++) {
			struct grouped_use use = {
				batch[i], group_of(groups, batch[i].address, batch[i].serial), NO_ID
			};
			const uint64_t *successor =
				map_find(&space->supervisor->successors, use.use.thread);
			use.successor = successor ? *successor : NO_ID;
			if (use.group && use.use.thread < space->supervisor->thread_count)
				g_array_append_val(uses, use);
		}
	}
	add_log(lines, groups, uses, first);
}

static int by_line_then_group(const void *left, const void *right)
{
	const struct grouped_use *a = left;
	const struct grouped_use *b = right;
	return ORDER(a->use.address / LINE_SIZE, b->use.address / LINE_SIZE)
		       ?: ORDER(a->group, b->group);
}

// Threads that are made anew for each round of work take over from each other, and never meet.
static bool could_meet(const struct grouped_use *a, const struct grouped_use *b)
{
	return a->use.thread != b->use.thread && a->use.thread < b->successor &&
	       b->use.thread < a->successor;
}

// A line that one thread has finished writing before another first reads it is only handed over.
// Two busy writers count whatever their order, which is often the scheduler's whim.
static bool disturbs(const struct line_use *writer, const struct line_use *other)
{
	return writer->counts[true] >= BUSY_STORES &&
	       (other->counts[true] >= BUSY_STORES ||
		writer->last_stored_after >= other->first_used_by);
}

static bool is_contended(const struct grouped_use *uses, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++) {
			if (could_meet(&uses[i], &uses[j]) && disturbs(&uses[i].use, &uses[j].use))
				return true;
		}
	}
	return false;
}

static bool shares_bytes(const struct grouped_use *uses, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < i; j++) {
			const struct line_use *a = &uses[i].use, *b = &uses[j].use;
			if (could_meet(&uses[i], &uses[j]) && a->serial == b->serial &&
			    a->base == b->base && a->used & b->used)
				return true;
		}
	}
	return false;
}

// Blocks that one site puts at the same place again and again make one user.
static void add_user(struct space *space, const struct field_readout *fields,
		     const struct line_use *use, GArray *users)
{
	uint32_t offset = 0;
	uint32_t site = site_of_field(fields, field_at(use->base, use->address), &offset);
	int32_t line_offset = site == NO_ID ? 0 : (int32_t)(offset - use->address % LINE_SIZE);
	struct line_user *user = (void *)users->data, *end = user + users->len;
	while (user < end && !(user->thread == use->thread && user->site == site &&
			       user->line_offset == line_offset))
		user++;
	if (user == end) {
		struct line_user added = {
			use->thread, site, line_offset,
			.frames = { frame_of_accessor(space, use->accessors[false]),
				    frame_of_accessor(space, use->accessors[true]) }
		};
		g_array_append_val(users, added);
		user = &g_array_index(users, struct line_user, users->len - 1);
	}
	user->offsets |= use->offsets;
	user->used |= use->used;
	user->stored |= use->stored;
	user->loads += use->counts[false];
	user->stores += use->counts[true];
}

static int by_thread(const void *left, const void *right)
{
	const struct line_user *a = left;
	const struct line_user *b = right;
	return ORDER(a->thread, b->thread) ?: ORDER(a->offsets, b->offsets);
}

static void add_line(struct space *space, const struct field_readout *fields,
		     const struct grouped_use *uses, size_t count, GArray *lines)
{
	struct shared_line line = { .address = uses->use.address & -LINE_SIZE };
	GArray *users = g_array_sized_new(false, false, sizeof(struct line_user), 2);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && uses[end].group == uses[first].group)
			end++;
		if (!is_contended(uses + first, end - first))
			continue;
		line.is_true |= shares_bytes(uses + first, end - first);
		for (size_t i = first; i < end; i++)
			add_user(space, fields, &uses[i].use, users);
	}
	g_array_sort(users, by_thread);
	line.user_count = users->len;
	line.users = (void *)g_array_free(users, !line.user_count);
	if (line.user_count)
		g_array_append_val(lines, line);
}

static uint64_t accesses_of(const struct shared_line *line)
{
	uint64_t accesses = 0;
	for (size_t i = 0; i < line->user_count; i++)
		accesses += line->users[i].loads + line->users[i].stores;
	return accesses;
}

static int busiest_first(const void *left, const void *right)
{
	return ORDER(accesses_of(right), accesses_of(left));
}

static void clear_line(void *line)
{
	g_free((void *)((struct shared_line *)line)->users);
}

static GArray *read_busy_uses(struct space *space, const struct agent_generation *generation)
{
	g_autoptr(GArray) marks = read_agent_table(space, generation->shared_lines);
	struct map groups = { 0 };
	for (guint i = 0; i < marks->len; i++) {
		struct table_slot mark = g_array_index(marks, struct table_slot, i);
		if (mark.key != UINT64_MAX)
			*map_insert(&groups, mark.key) = mark.value;
	}
	GArray *uses = g_array_new(false, false, sizeof(struct grouped_use));
	for (uint32_t area = 0; marks->len && area < space->agent->areas->len; area++)
		read_area(space, area, generation->seed, &groups, uses);
	map_clear(&groups);
	for (guint i = uses->len; i-- > 0;) {
		if (!is_busy(&g_array_index(uses, struct grouped_use, i).use))
			g_array_remove_index_fast(uses, i);
	}
	g_array_sort(uses, by_line_then_group);
	return uses;
}

GArray *read_shared_lines(struct space *space, const struct agent_generation *generation,
			  const struct field_readout *fields)
{
	g_autoptr(GArray) all = read_busy_uses(space, generation);
	const struct grouped_use *uses = (void *)all->data;
	GArray *lines = g_array_new(false, false, sizeof(struct shared_line));
	g_array_set_clear_func(lines, clear_line);
	for (guint first = 0, end = 0; first < all->len; first = end) {
		while (end < all->len &&
		       (uses[end].use.address ^ uses[first].use.address) < LINE_SIZE)
			end++;
		add_line(space, fields, uses + first, end - first, lines);
	}
	g_array_sort(lines, busiest_first);
	if (generation->has_lost_lines || lines->len > MAX_LINES_SENT)
		space_note(space, false,
			   "Threads used more cache lines than --layout keeps, so some are not "
			   "listed; narrow it with --watch or --min-size.");
	return g_array_set_size(lines, MIN(lines->len, MAX_LINES_SENT));
}
