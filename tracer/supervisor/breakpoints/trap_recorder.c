// Hosts the recorder in the supervisor, for threads that stop at traps.
#include "tracer/supervisor/breakpoints/trap_recorder.h"

#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/process/frames.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/unwinding.h"
#include "tracer/supervisor/process/uplink.h"

static struct space *space_of(const struct recorder *recorder)
{
	return ((const struct trap_recorder *)recorder)->thread->space;
}

bool trap_recorder_attach(struct thread *thread)
{
	struct channel *channel = thread->channel->shared;
	thread->recorder = g_new0(struct trap_recorder, 1);
	thread->recorder->thread = thread;
	thread->recorder->recorder.ring = (struct ring_writer){
		.channel = channel,
		.words = (uint64_t *)((char *)channel + CHANNEL_HEADER_SIZE),
		.mask = thread->channel->words - 1,
	};
	return true;
}

struct site host_site(struct recorder *recorder, uint32_t allocator, const struct caller *caller,
		      bool full_stack)
{
	struct space *space = space_of(recorder);
	uint32_t frame;
	struct stack stack = { .frames = &frame, .depth = 1 };
	if (full_stack)
		unwind_call(space, caller, &stack);
	else
		stack.hash = frame = frame_at(space, caller->pc, false).id;
	struct map *sites = &space->breakpoints->sites;
	uint64_t *id_plus_one = map_insert(
		sites, stack_hash_step(stack_hash_step(1, stack.hash),
				       allocator << 2 | stack.truncated << 1 | full_stack) >>
			       1);
	if (!*id_plus_one) {
		*id_plus_one = sites->count;
		record_site(recorder, *id_plus_one - 1, allocator, &stack);
	}
	return (struct site){ *id_plus_one - 1, false };
}

void host_alert_reader(struct recorder *recorder)
{
	uplink_push(space_of(recorder)->supervisor->uplink);
}

bool host_wait_for_reader(struct recorder *recorder)
{
	struct uplink *uplink = space_of(recorder)->supervisor->uplink;
	uplink_push(uplink);
	uplink_receive(uplink, 1);
	if (uplink_may_wait(uplink))
		return true;
	// The freeze begins at once, since the ring's reserve has room for only one call.
	space_request(space_of(recorder), JOB_DETACH);
	return false;
}

bool host_is_threaded(const struct recorder *recorder)
{
	return space_of(recorder)->threads->len > 1;
}

uint64_t host_peek(struct recorder *recorder, uint64_t address)
{
	return space_peek(space_of(recorder), address);
}

static uint64_t borrowed[HEAP_PAGE_SIZE / sizeof(uint64_t)];

uint64_t *host_borrow_words(struct recorder *recorder, uint64_t address, uint64_t count)
{
	memset(borrowed, 0, count * sizeof(*borrowed));
	space_read(space_of(recorder), address, borrowed, count * sizeof(*borrowed));
	return borrowed;
}

void host_return_words(struct recorder *recorder, uint64_t address, uint64_t count)
{
	space_write(space_of(recorder), address, borrowed, count * sizeof(*borrowed));
}

// Accesses are not counted with traps, so there is no shadow to keep.
void host_block_begins(G_GNUC_UNUSED struct recorder *recorder, G_GNUC_UNUSED uint64_t block,
		       G_GNUC_UNUSED uint64_t size, G_GNUC_UNUSED struct site site,
		       G_GNUC_UNUSED bool pooled)
{
}

struct ended_block host_block_ends(G_GNUC_UNUSED struct recorder *recorder,
				   G_GNUC_UNUSED const struct active_call *call)
{
	return (struct ended_block){ 0, NO_ID };
}

bool host_mapping_begins(G_GNUC_UNUSED struct recorder *recorder, G_GNUC_UNUSED struct range range,
			 G_GNUC_UNUSED struct site site)
{
	return false;
}

void host_mapping_ends(G_GNUC_UNUSED struct recorder *recorder, G_GNUC_UNUSED struct range range)
{
}
