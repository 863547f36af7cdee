// Reads the records of one process's threads, checks them, and merges them in order of time.
#include "tracer/command/collect/rings.h"

#include <sys/mman.h>

#include "tracer/base/procfs.h"
#include "tracer/base/ranges.h"
#include "tracer/command/collect/spill.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/protocol/checked_calls.h"
#include "tracer/protocol/doorbell.h"

enum { BATCH_SIZE = 256, PREFETCH_WORDS = 128, THREAD_NAME_SIZE = 16, MAX_CLOCK_SKEW = 1 << 30 };

struct ring {
	struct channel *channel;
	uint64_t shared_mask;
	struct spill spill;
	uint64_t paced_tail; // Where `tail` was when the spill last took records.
	// Records are read from here: from the spill while there is one, and else from the channel.
	const uint64_t *words;
	uint64_t mask;
	uint64_t origin; // This is the position of the first of the words.
	uint64_t tail;
	uint64_t head; // As of this drain.
	uint32_t thread;
	pid_t tid;
	char name[THREAD_NAME_SIZE];
	GArray *frames; // Of the site that is being defined.
};

struct rings {
	struct analysis *analysis;
	const struct tick_clock *clock;
	uint32_t process;
	struct channel_view *view; // NULL if the process is not traced.
	GPtrArray *all;
	GPtrArray *active; // Those with records left in this drain.
	GArray *allocator_memory; // A set of ranges.
	struct own_mappings own_mappings;
	uint32_t site_count;
	uint64_t time;
	size_t batched;
	struct call batch[BATCH_SIZE];
};

static void destroy_ring(void *pointer)
{
	struct ring *ring = pointer;
	store_release(&ring->channel->released, true);
	munmap(ring->channel, channel_size(ring->shared_mask + 1));
	spill_clear(&ring->spill);
	g_array_unref(ring->frames);
	g_free(ring);
}

struct rings *rings_create(struct analysis *analysis, const struct tick_clock *clock,
			   uint32_t process, struct channel_view *view)
{
	struct rings *rings = g_new(struct rings, 1);
	*rings = (struct rings){ analysis,
				 clock,
				 process,
				 view,
				 .all = g_ptr_array_new_with_free_func(destroy_ring),
				 .active = g_ptr_array_new(),
				 .allocator_memory = ranges_new() };
	own_mappings_init(&rings->own_mappings);
	return rings;
}

void rings_destroy(struct rings *rings)
{
	channel_view_release(rings->view);
	g_ptr_array_unref(rings->all);
	g_ptr_array_unref(rings->active);
	g_array_unref(rings->allocator_memory);
	own_mappings_clear(&rings->own_mappings);
	g_free(rings);
}

static const uint64_t *shared_words(const struct ring *ring)
{
	return (const uint64_t *)((const char *)ring->channel + CHANNEL_HEADER_SIZE);
}

static void read_from_channel(struct ring *ring)
{
	spill_clear(&ring->spill);
	ring->words = shared_words(ring);
	ring->mask = ring->shared_mask;
	ring->origin = 0;
}

bool rings_open(struct rings *rings, const struct thread_info *thread, uint64_t offset,
		uint64_t words)
{
	struct ring ring = { channel_view_map(rings->view, offset, channel_size(words)),
			     .shared_mask = words - 1, .thread = thread->id, .tid = thread->tid };
	if (!ring.channel)
		return false;
	read_from_channel(&ring);
	ring.frames = g_array_new(false, false, sizeof(uint32_t));
	g_strlcpy(ring.name, thread->name, sizeof(ring.name));
	g_ptr_array_add(rings->all, g_memdup2(&ring, sizeof(ring)));
	return true;
}

void rings_close(struct rings *rings, uint32_t thread)
{
	for (size_t i = rings->all->len; i--;) {
		if (((struct ring *)rings->all->pdata[i])->thread == thread)
			g_ptr_array_remove_index_fast(rings->all, i);
	}
}

static void emit(struct rings *rings, struct event event)
{
	event.process = rings->process;
	analysis_consume(rings->analysis, &event);
}

static void flush_batch(struct rings *rings)
{
	if (rings->batched)
		emit(rings,
		     (struct event){ EVENT_CALLS, .calls = { rings->batch, rings->batched } });
	rings->batched = 0;
}

uint64_t rings_time(struct rings *rings, uint64_t ticks)
{
	uint64_t time = clock_time(rings->clock, ticks);
	return rings->time = MAX(rings->time, time);
}

static inline const uint64_t *place_of(const struct ring *ring, unsigned index)
{
	return &ring->words[(ring->tail - ring->origin + index) & ring->mask];
}

// Returns the word at `index` of the next record, which has `length` words; 0 past its end.
static inline uint64_t word_at(const struct ring *ring, unsigned index, unsigned length)
{
	uint64_t word = __atomic_load_n(place_of(ring, index), __ATOMIC_RELAXED);
	return word & -(uint64_t)(index < length);
}

// The channel's words before this position are no longer needed.
static uint64_t shared_tail(const struct ring *ring)
{
	return ring->spill.words ? ring->spill.head : ring->tail;
}

static bool is_possible_head(const struct ring *ring, uint64_t head)
{
	return head - shared_tail(ring) <= ring->shared_mask + 1;
}

static void spill_up_to(struct ring *ring, uint64_t head)
{
	spill_extend(&ring->spill, shared_words(ring), ring->shared_mask, ring->tail, head);
	ring->words = ring->spill.words;
	ring->mask = ring->spill.mask;
	ring->origin = ring->spill.origin;
	ring->paced_tail = ring->tail;
}

// A spill that is being worked off takes new records at half the pace at which it is read. A slow
// writer then never waits for the backlog, and a fast one cannot make it grow for ever.
static void top_up_spill(struct ring *ring)
{
	uint64_t head = load_acquire(&ring->channel->head);
	uint64_t allowed = (ring->tail - ring->paced_tail) / 2;
	if (is_possible_head(ring, head))
		spill_up_to(ring, ring->spill.head + MIN(head - ring->spill.head, allowed));
}

static void give_room(struct ring *ring)
{
	if (ring->spill.words && ring->tail != ring->spill.head)
		top_up_spill(ring);
	uint64_t tail = shared_tail(ring);
	__atomic_store_n(&ring->channel->tail, tail, __ATOMIC_SEQ_CST);
	// A writer that is woken for a little room would soon wait again.
	if (load_acquire(&ring->channel->writer_waits) &&
	    load_acquire(&ring->channel->head) - tail <= ring->shared_mask / 2) {
		store_release(&ring->channel->writer_waits, 0);
		futex_wake(&ring->channel->writer_waits);
	}
}

static void define_site(struct rings *rings, struct site_info site)
{
	emit(rings, (struct event){ EVENT_SITE, .site = site });
	rings->site_count++;
}

// The allocator records an unmapping after the call, when the program may have been given those
// addresses already. So that record leaves the program's mappings alone.
static void read_mapping(struct rings *rings, struct record_header header, struct range range,
			 bool counted)
{
	(header.type == RECORD_MAPPED ? ranges_insert : ranges_remove)(rings->allocator_memory,
								       range);
	if (header.type == RECORD_OWN_MAPPED && header.site < rings->site_count)
		own_mappings_add(&rings->own_mappings, range, header.site, counted);
	else if (header.type != RECORD_UNMAPPED)
		own_mappings_remove(&rings->own_mappings, range);
}

static struct block_call call_of(union stamp stamp)
{
	return (struct block_call){ (uint32_t)stamp.site_plus_one - 1,
				    stamp.site_plus_one ? stamp.thread : NO_ID, stamp.forks };
}

// An allocator's memory may begin with a block, and what lies before that is another's.
static bool is_in_other_mapping(const struct rings *rings, const struct bad_access_record *record)
{
	return record->address < (record->block & -HEAP_PAGE_SIZE) &&
	       !ranges_contain(rings->allocator_memory, record->address);
}

static void read_bad_access(struct rings *rings, struct ring *ring, struct record_header header)
{
	union {
		struct bad_access_record record;
		uint64_t words[sizeof(struct bad_access_record) / sizeof(uint64_t)];
	} read;
	for (unsigned i = 0; i < G_N_ELEMENTS(read.words); i++)
		read.words[i] = word_at(ring, RECORD_HEAD_WORDS + i, header.words);
	struct bad_access_record *record = &read.record;
	record->call[CALL_NAME_SIZE - 1] = '\0';
	struct bad_access access = {
		ring->thread,
		header.site,
		record->address,
		record->size,
		record->store,
		*record->call ? record->call : NULL,
		record->is_system_call,
		record->block,
		record->block_size,
		record->is_freed,
		call_of(record->allocation),
		call_of(record->release),
	};
	if (!is_in_other_mapping(rings, record))
		emit(rings, (struct event){ EVENT_BAD_ACCESS, .bad_access = access });
}

static void read_rare_record(struct rings *rings, struct ring *ring, struct record_header header)
{
	uint64_t first = word_at(ring, 2, header.words), second = word_at(ring, 3, header.words);
	if (header.type == RECORD_FRAMES) {
		for (unsigned i = RECORD_HEAD_WORDS;
		     i < header.words && ring->frames->len < MAX_DEPTH; i++)
			g_array_append_vals(ring->frames,
					    &(uint64_t){ word_at(ring, i, header.words) }, 2);
	} else if (header.type == RECORD_SITE) {
		define_site(rings, (struct site_info){ header.site, first,
						       (const uint32_t *)(void *)ring->frames->data,
						       MIN(second, ring->frames->len),
						       word_at(ring, 4, header.words) });
		g_array_set_size(ring->frames, 0);
	} else if (header.type == RECORD_BAD_ACCESS) {
		read_bad_access(rings, ring, header);
	} else if (first < second) {
		read_mapping(rings, header, (struct range){ first, second },
			     word_at(ring, 4, header.words));
	}
}

static void skip_damage(struct rings *rings, struct ring *ring)
{
	ring->tail = ring->head;
	emit(rings, (struct event){ EVENT_NOTE, .note = { "The program overwrote the tracer's "
							  "records, and some calls are missing.",
							  .blind = true } });
}

static inline uint64_t next_ticks(const struct ring *ring)
{
	return ring->tail == ring->head ? UINT64_MAX : word_at(ring, 1, RECORD_HEAD_WORDS);
}

static inline struct record_header next_header(const struct ring *ring)
{
	struct record_header header;
	memcpy(&header, &(uint64_t){ word_at(ring, 0, 1) }, sizeof(header));
	return header;
}

static inline bool is_whole(const struct ring *ring, struct record_header header)
{
	return header.words >= RECORD_HEAD_WORDS && header.words <= ring->head - ring->tail;
}

// The loop works on copies, which the stores to the batch cannot be taken to change.
static void read_calls(struct rings *rings, struct ring *shared_ring, uint64_t limit)
{
	struct ring copy = *shared_ring, *ring = &copy;
	const struct tick_clock clock = *rings->clock;
	uint64_t time = rings->time;
	struct call *call = &rings->batch[rings->batched];
	for (uint64_t ticks;
	     call < rings->batch + BATCH_SIZE && (ticks = next_ticks(ring)) <= limit; call++) {
		struct record_header header = next_header(ring);
		if (header.type > RECORD_ALLOCATION || !is_whole(ring, header))
			break;
		unsigned length = header.words, lacks_pointer = header.type == RECORD_ALLOCATION;
		time = MAX(time, clock_time(&clock, ticks));
		*call = (struct call){ time,
				       word_at(ring, 2, lacks_pointer ? 0 : length),
				       word_at(ring, 3 - lacks_pointer, length),
				       word_at(ring, 4 - lacks_pointer, length),
				       word_at(ring, 5 - lacks_pointer, length),
				       header.site,
				       ring->thread,
				       header.call_type };
		ring->tail += length;
		__builtin_prefetch(place_of(ring, PREFETCH_WORDS));
	}
	shared_ring->tail = ring->tail;
	rings->time = time;
	rings->batched = call - rings->batch;
}

static void read_until(struct rings *rings, struct ring *ring, uint64_t limit)
{
	while (next_ticks(ring) <= limit) {
		struct record_header header = next_header(ring);
		if (!is_whole(ring, header)) {
			skip_damage(rings, ring);
		} else if (header.type <= RECORD_ALLOCATION) {
			read_calls(rings, ring, limit);
		} else {
			read_rare_record(rings, ring, header);
			ring->tail += header.words;
		}
		if (rings->batched == BATCH_SIZE) {
			flush_batch(rings);
			give_room(ring);
		}
	}
}

// Reads from the ring with the earliest record until another's turn comes. Returns false when done.
static bool read_earliest(struct rings *rings, uint64_t limit)
{
	struct ring *earliest = NULL;
	uint64_t first = limit + 1, second = limit;
	for (size_t i = rings->active->len; i--;) {
		struct ring *ring = rings->active->pdata[i];
		uint64_t ticks = next_ticks(ring);
		if (ticks > limit) {
			give_room(ring);
			g_ptr_array_remove_index_fast(rings->active, i);
		} else if (ticks < first) {
			second = MIN(second, first);
			first = ticks;
			earliest = ring;
		} else {
			second = MIN(second, ticks);
		}
	}
	if (earliest)
		read_until(rings, earliest, second);
	return earliest;
}

uint64_t rings_drain(struct rings *rings, uint64_t ticks)
{
	uint64_t words = 0;
	for (size_t i = 0; i < rings->all->len; i++) {
		struct ring *ring = rings->all->pdata[i];
		ring->head = load_acquire(&ring->channel->head);
		if (ring->tail == shared_tail(ring) || !is_possible_head(ring, ring->head))
			read_from_channel(ring);
		else
			spill_up_to(ring, ring->head);
		// No true stamp lies in the future, and a false one would block the ring for ever.
		if (ring->head - ring->tail > ring->mask + 1 ||
		    (ring->head != ring->tail &&
		     next_ticks(ring) > ordered_ticks() + MAX_CLOCK_SKEW))
			skip_damage(rings, ring);
		words += ring->head - ring->tail;
		if (ring->head != ring->tail || load_acquire(&ring->channel->writer_waits))
			g_ptr_array_add(rings->active, ring);
	}
	while (read_earliest(rings, ticks))
		continue;
	flush_batch(rings);
	return words;
}

void rings_spill(struct rings *rings, int64_t *budget)
{
	for (size_t i = 0; i < rings->all->len; i++) {
		struct ring *ring = rings->all->pdata[i];
		uint64_t head = load_acquire(&ring->channel->head);
		*budget -= (int64_t)spill_capacity(&ring->spill);
		if (*budget > 0 && is_possible_head(ring, head) &&
		    head - shared_tail(ring) > ring->shared_mask / 4) {
			spill_up_to(ring, head);
			give_room(ring);
		}
	}
}

void rings_refresh_names(struct rings *rings)
{
	for (size_t i = 0; i < rings->all->len; i++) {
		struct ring *ring = rings->all->pdata[i];
		g_autofree char *name = load_acquire(&ring->channel->head) == ring->tail
						? NULL
						: proc_thread_name(ring->tid);
		if (name && *name && !g_str_equal(name, ring->name)) {
			g_strlcpy(ring->name, name, sizeof(ring->name));
			emit(rings, (struct event){ EVENT_THREAD,
						    .thread = { ring->thread, ring->tid, name } });
		}
	}
}

void rings_add_fatal_call(struct rings *rings, const struct fatal_call *fatal, uint64_t ticks)
{
	struct site_info site = fatal->site;
	site.id = rings->site_count;
	struct call call = { rings_time(rings, ticks), fatal->pointer, .site = site.id,
			     .thread = fatal->thread, .type = CALL_FATAL };
	define_site(rings, site);
	emit(rings, (struct event){ EVENT_CALLS, .calls = { &call, 1 } });
}

GArray *rings_allocator_memory(const struct rings *rings)
{
	return g_array_copy(rings->allocator_memory);
}

const struct own_mappings *rings_own_mappings(const struct rings *rings)
{
	return &rings->own_mappings;
}

void rings_inherit(struct rings *child, const struct rings *parent)
{
	g_array_append_vals(child->allocator_memory, parent->allocator_memory->data,
			    parent->allocator_memory->len);
}
