// Predicts each field of a call from a fixed-size history, and codes what the prediction misses.
#include "tracer/command/trace/call_columns.h"

#include <string.h>

// All of these are part of the file format.
enum {
	SITE_HISTORIES = 16384,
	THREAD_HISTORIES = 64,
	RECENT_BLOCKS = 16384,
	SIZE_CLASSES = 64,
	FREED_PER_CLASS = 8,
	PROCESS_STRIDE = 1021,
};

enum { INDEX_ENTRIES = 65536, ALIGNMENT_BITS = 4, MIN_BREAK_DISTANCE = 256 };

enum column {
	COLUMN_TAG, // One for every call; it says which other columns have a value.
	COLUMN_THREAD,
	COLUMN_SITE,
	COLUMN_SIZE,
	COLUMN_DETAIL,
	COLUMN_TYPE,
	COLUMN_AGE,
	COLUMN_POINTER,
	COLUMN_RESULT,
	COLUMN_TICK_GAP, // How many calls on from the last change of time the next one comes.
	COLUMN_TICK_STEP,
	COLUMN_COUNT,
};

enum tag {
	TAG_THREAD = 1,
	TAG_SITE = 2,
	TAG_SIZE = 4,
	TAG_DETAIL_AND_TYPE = 8,
	TAG_POINTER_RECENT = 16,
	TAG_POINTER_STEP = 32,
	TAG_RESULT_REUSED = 64,
	TAG_RESULT_STEP = 128,
	TAG_RESULT_IN_PLACE = TAG_RESULT_REUSED | TAG_RESULT_STEP,
};

// The last call from a site, and the site that came after it.
struct site_history {
	uint64_t size;
	uint64_t detail;
	uint32_t successor;
	enum call_type type;
};

// Allocators hand out what the thread freed last in the same size class, or else the next address.
struct thread_history {
	uint32_t site_index;
	uint64_t pointer; // The last one that was not recent.
	uint64_t frontier; // The end of the last block that was not reused.
	uint8_t top[SIZE_CLASSES];
	uint64_t freed[SIZE_CLASSES][FREED_PER_CLASS];
};

// What every call reads and writes. The loops work on a copy, which can stay in registers.
struct position {
	uint64_t *at[COLUMN_COUNT];
	uint64_t tick;
	uint64_t calls_since_tick;
	uint32_t thread;
	uint32_t blocks;
};

struct call_coder {
	struct position position;
	const uint64_t *end[COLUMN_COUNT]; // When decoding.
	struct site_history sites[SITE_HISTORIES];
	struct thread_history threads[THREAD_HISTORIES];
	uint64_t recent_address[RECENT_BLOCKS];
	uint8_t recent_class[RECENT_BLOCKS];
	uint16_t recent_index[INDEX_ENTRIES]; // The encoder's guess at where an address is.
	// One call takes at most one value from a column, so even false tags stay in bounds.
	uint64_t columns[COLUMN_COUNT][MAX_COLUMN_LENGTH + 1];
};

static void rewind_columns(struct call_coder *coder)
{
	for (int column = 0; column < COLUMN_COUNT; column++)
		coder->end[column] = coder->position.at[column] = coder->columns[column];
	coder->position.calls_since_tick = 0;
}

struct call_coder *call_coder_new(void)
{
	struct call_coder *coder = g_new0(struct call_coder, 1);
	rewind_columns(coder);
	return coder;
}

size_t call_coder_pending(const struct call_coder *coder)
{
	return ABS(coder->end[COLUMN_TAG] - coder->position.at[COLUMN_TAG]);
}

// Returns the chunk that glibc would use. Other allocators are predicted less well, and that is
// all.
static inline uint64_t footprint(uint64_t size)
{
	return MAX((size + 23) & ~UINT64_C(15), 32);
}

static inline uint8_t size_class(uint64_t size)
{
	return MIN(footprint(size) / 16 - 2, SIZE_CLASSES - 1);
}

// The low bits of a step, which are nearly always zero, go to the top.
static inline uint64_t pack_step(uint64_t step)
{
	return zigzag((int64_t)step >> ALIGNMENT_BITS) | step << (64 - ALIGNMENT_BITS);
}

static inline uint64_t unpack_step(uint64_t packed)
{
	return unzigzag(packed & UINT64_MAX >> ALIGNMENT_BITS) << ALIGNMENT_BITS |
	       packed >> (64 - ALIGNMENT_BITS);
}

static inline struct site_history *
enter_site(struct call_coder *coder, struct thread_history *thread, uint32_t process, uint32_t site)
{
	coder->sites[thread->site_index].successor = site;
	thread->site_index = (site + process * PROCESS_STRIDE) % SITE_HISTORIES;
	return &coder->sites[thread->site_index];
}

static inline void push_freed(const struct call_coder *coder, struct thread_history *thread,
			      uint32_t recent)
{
	uint8_t class = coder->recent_class[recent];
	thread->freed[class][++thread->top[class] % FREED_PER_CLASS] =
		coder->recent_address[recent];
}

static inline uint64_t last_freed(const struct thread_history *thread, uint8_t class)
{
	return thread->freed[class][thread->top[class] % FREED_PER_CLASS];
}

static inline uint32_t add_recent(struct call_coder *coder, struct position *position,
				  const struct call *call)
{
	uint32_t recent = ++position->blocks % RECENT_BLOCKS;
	coder->recent_address[recent] = call->result;
	coder->recent_class[recent] = size_class(call->size);
	return recent;
}

static inline uint16_t *index_entry(struct call_coder *coder, uint64_t address)
{
	// Mixing in the high bits keeps the arenas of different threads apart.
	return &coder->recent_index[((address >> ALIGNMENT_BITS) + (address >> 26) * 0x9e37) %
				    INDEX_ENTRIES];
}

// Storing always and advancing by the condition spares a branch that no processor could predict.
static inline bool put_if(struct position *position, enum column column, bool wanted,
			  uint64_t value)
{
	*position->at[column] = value;
	position->at[column] += wanted;
	return wanted;
}

static inline void put(struct position *position, enum column column, uint64_t value)
{
	*position->at[column]++ = value;
}

static inline void encode_time(struct position *position, uint64_t time)
{
	uint64_t tick = time / NANOSECONDS_PER_TICK;
	bool changed = tick != position->tick;
	put_if(position, COLUMN_TICK_GAP, changed, ++position->calls_since_tick);
	put_if(position, COLUMN_TICK_STEP, changed, zigzag((int64_t)(tick - position->tick)));
	position->calls_since_tick &= (uint64_t)changed - 1;
	position->tick = tick;
}

static inline unsigned encode_arguments(struct position *position, struct site_history *site,
					const struct call *call)
{
	unsigned tag =
		put_if(position, COLUMN_SIZE, call->size != site->size, call->size) * TAG_SIZE;
	site->size = call->size;
	if (call->detail == site->detail && call->type == site->type)
		return tag;
	put(position, COLUMN_DETAIL, site->detail = call->detail);
	put(position, COLUMN_TYPE, site->type = call->type);
	return tag | TAG_DETAIL_AND_TYPE;
}

static inline unsigned encode_pointer(struct call_coder *coder, struct position *position,
				      struct thread_history *thread, uint64_t pointer)
{
	uint32_t recent = *index_entry(coder, pointer);
	if (coder->recent_address[recent] == pointer) {
		put(position, COLUMN_AGE, (position->blocks - recent) % RECENT_BLOCKS);
		push_freed(coder, thread, recent);
		return TAG_POINTER_RECENT;
	}
	put(position, COLUMN_POINTER, pack_step(pointer - thread->pointer));
	thread->pointer = pointer;
	return TAG_POINTER_STEP;
}

static inline unsigned encode_result(struct call_coder *coder, struct position *position,
				     struct thread_history *thread, const struct call *call)
{
	*index_entry(coder, call->result) = add_recent(coder, position, call);
	uint8_t class = size_class(call->size);
	if (call->result == last_freed(thread, class)) {
		thread->top[class]--;
		return TAG_RESULT_REUSED;
	}
	if (call->result == call->pointer)
		return TAG_RESULT_IN_PLACE;
	put(position, COLUMN_RESULT, pack_step(call->result - thread->frontier));
	thread->frontier = call->result + footprint(call->size);
	return TAG_RESULT_STEP;
}

void call_coder_encode(struct call_coder *coder, uint32_t process, const struct call *calls,
		       size_t count)
{
	struct position position = coder->position;
	for (const struct call *call = calls; call < calls + count; call++) {
		encode_time(&position, call->time);
		bool switched = call->thread != position.thread;
		unsigned tag =
			put_if(&position, COLUMN_THREAD, switched, call->thread) * TAG_THREAD;
		position.thread = call->thread;
		struct thread_history *thread = &coder->threads[call->thread % THREAD_HISTORIES];

		bool surprise = call->site != coder->sites[thread->site_index].successor;
		tag |= put_if(&position, COLUMN_SITE, surprise, call->site) * TAG_SITE;
		struct site_history *site = enter_site(coder, thread, process, call->site);
		tag |= encode_arguments(&position, site, call);
		if (call->pointer)
			tag |= encode_pointer(coder, &position, thread, call->pointer);
		if (call->result)
			tag |= encode_result(coder, &position, thread, call);
		put(&position, COLUMN_TAG, tag);
	}
	coder->position = position;
}

static inline uint64_t take(struct position *position, enum column column)
{
	return *position->at[column]++;
}

static inline uint64_t decode_time(const struct call_coder *coder, struct position *position)
{
	const uint64_t *gap = position->at[COLUMN_TICK_GAP];
	if (++position->calls_since_tick == *gap && gap < coder->end[COLUMN_TICK_GAP]) {
		position->at[COLUMN_TICK_GAP]++;
		position->tick += unzigzag(take(position, COLUMN_TICK_STEP));
		position->calls_since_tick = 0;
	}
	return position->tick * NANOSECONDS_PER_TICK;
}

static inline void decode_arguments(struct position *position, struct site_history *site,
				    unsigned tag, struct call *call)
{
	if (tag & TAG_SIZE)
		site->size = take(position, COLUMN_SIZE);
	if (tag & TAG_DETAIL_AND_TYPE) {
		site->detail = take(position, COLUMN_DETAIL);
		site->type = take(position, COLUMN_TYPE) % CALL_TYPE_COUNT;
	}
	call->size = site->size;
	call->detail = site->detail;
	call->type = site->type;
}

static inline uint64_t decode_pointer(const struct call_coder *coder, struct position *position,
				      struct thread_history *thread, unsigned tag)
{
	if (tag & TAG_POINTER_RECENT) {
		uint32_t recent = (position->blocks - take(position, COLUMN_AGE)) % RECENT_BLOCKS;
		push_freed(coder, thread, recent);
		return coder->recent_address[recent];
	}
	if (tag & TAG_POINTER_STEP)
		return thread->pointer += unpack_step(take(position, COLUMN_POINTER));
	return 0;
}

static inline uint64_t decode_result(struct position *position, struct thread_history *thread,
				     unsigned tag, const struct call *call)
{
	switch (tag & TAG_RESULT_IN_PLACE) {
	case TAG_RESULT_REUSED: {
		uint8_t class = size_class(call->size);
		uint64_t result = last_freed(thread, class);
		thread->top[class]--;
		return result;
	}
	case TAG_RESULT_STEP: {
		uint64_t result = thread->frontier + unpack_step(take(position, COLUMN_RESULT));
		thread->frontier = result + footprint(call->size);
		return result;
	}
	case TAG_RESULT_IN_PLACE:
		return call->pointer;
	default:
		return 0;
	}
}

bool call_coder_decode(struct call_coder *coder, uint32_t process, struct call *ret, size_t count)
{
	if (count > call_coder_pending(coder))
		return false;
	struct position position = coder->position;
	for (struct call *call = ret; call < ret + count; call++) {
		unsigned tag = take(&position, COLUMN_TAG);
		call->time = decode_time(coder, &position);
		if (tag & TAG_THREAD)
			position.thread = take(&position, COLUMN_THREAD);
		call->thread = position.thread;
		struct thread_history *thread = &coder->threads[call->thread % THREAD_HISTORIES];

		call->site = tag & TAG_SITE ? take(&position, COLUMN_SITE)
					    : coder->sites[thread->site_index].successor;
		decode_arguments(&position, enter_site(coder, thread, process, call->site), tag,
				 call);
		call->pointer = decode_pointer(coder, &position, thread, tag);
		call->result = decode_result(&position, thread, tag, call);
		if (call->result)
			add_recent(coder, &position, call);
	}
	coder->position = position;
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (position.at[column] > coder->end[column])
			return false;
	}
	return true;
}

// A column is stored as planes: the lowest byte of every value, then the next, and so on. Bytes of
// one rank have like statistics, and a plane of zeros is left out.
static void write_column(struct wire *wire, const uint64_t *values, size_t count, GArray *breaks)
{
	uint64_t used_bits = 0;
	for (size_t i = 0; i < count; i++)
		used_bits |= values[i];
	unsigned planes = 0;
	for (unsigned rank = 0; rank < sizeof(*values); rank++)
		planes |= (unsigned)((used_bits >> rank * 8 & 0xff) != 0) << rank;
	wire_number(wire, count);
	wire_number(wire, planes);

	for (unsigned rank = 0; rank < sizeof(*values); rank++) {
		if (!(planes & 1U << rank))
			continue;
		guint start = wire->out->len;
		uint8_t *plane = g_byte_array_set_size(wire->out, start + count)->data + start;
		for (size_t i = 0; i < count; i++)
			plane[i] = values[i] >> rank * 8;
		if (count >= MIN_BREAK_DISTANCE)
			g_array_append_val(breaks, wire->out->len);
	}
}

void call_coder_write(struct call_coder *coder, struct wire *wire, GArray *breaks)
{
	for (int column = 0; column < COLUMN_COUNT; column++) {
		const uint64_t *values = coder->columns[column];
		write_column(wire, values, coder->position.at[column] - values, breaks);
	}
	rewind_columns(coder);
}

static size_t read_column(struct wire *wire, uint64_t *values)
{
	size_t count = wire_bounded(wire, 0, MAX_COLUMN_LENGTH);
	unsigned planes = wire_bounded(wire, 0, UINT8_MAX);
	memset(values, 0, count * sizeof(*values));
	for (unsigned rank = 0; rank < sizeof(*values); rank++) {
		if (!(planes & 1U << rank))
			continue;
		uint8_t plane[MAX_COLUMN_LENGTH];
		wire_bytes(wire, plane, count);
		for (size_t i = 0; i < count; i++)
			values[i] |= (uint64_t)plane[i] << rank * 8;
	}
	return count;
}

void call_coder_read(struct call_coder *coder, struct wire *wire)
{
	rewind_columns(coder);
	for (int column = 0; column < COLUMN_COUNT; column++)
		coder->end[column] += read_column(wire, coder->columns[column]);
}
