// Gives each thread a slot, the stretch of the agent's memory that holds its state and counters.
#include "tracer/supervisor/control/slots.h"

#include "tracer/base/procfs.h"
#include "tracer/protocol/pool.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

static bool find_slot(struct injection *injection, struct thread *thread)
{
	struct agent_link *link = thread->space->agent;
	if (thread->slot != NO_ID || g_ptr_array_find(link->slots, NULL, &thread->slot))
		return true;
	uint32_t slot = link->slots->len;
	if (slot == MAX_THREADS ||
	    !agent_map(injection, gs_base_of(link->base, slot) + SHADOW_DIRECTORY,
		       -SHADOW_DIRECTORY))
		return false;
	g_ptr_array_add(link->slots, NULL);
	vacate_slot(thread->space, slot);
	thread->slot = slot;
	return agent_set(thread->space, threads_end, SLOT_ADDRESS(link, slot + 1, registers));
}

// Cache lines can be shared only among threads, so code is translated to log them once there are
// two.
static void prepare_layout(struct thread *thread)
{
	struct space *space = thread->space;
	agent_set(space, counts_fields, true);
	slot_set(thread, lines.thread, thread->id);
	slot_set(thread, lines.log_used, 0);
	if (space->agent->tracks_lines || space->threads->len == 1 || thread->tgid != space->pid)
		return;
	space->agent->tracks_lines = true;
	agent_set(space, tracks_lines, true);
	regions_drop_all(space);
	space_request(space, JOB_REENTER);
}

bool agent_add_thread(struct thread *thread)
{
	struct space *space = thread->space;
	struct agent_link *link = space->agent;
	const struct pool_channel *channel = thread->channel;
	uint64_t shared = link->base + POOL_OFFSET + channel->offset, window = link->pool_window;
	bool inherited = thread->slot != NO_ID;
	while (window < channel->offset + channel_size(channel->words))
		window *= 2;
	INJECTION(injection, thread);
	if (!inject_widen(&injection, link->base + POOL_OFFSET, &link->pool_window, window) ||
	    !find_slot(&injection, thread))
		return false;
	link->slots->pdata[thread->slot] = thread;
	g_autofree char *status = proc_read(thread->tid, "status", NULL);
	slot_set(thread, self, THREAD_ADDRESS(thread, registers));
	slot_set(thread, shares_fs, false);
	slot_set(thread, fs, thread->regs.fs_base);
	slot_set(thread, tid, status_number(status, "NSpid", 10));
	const uint64_t ring[] = {
		shared, shared + CHANNEL_HEADER_SIZE, channel->words - 1, 0, 0, channel->number
	};
	_Static_assert(sizeof(ring) == sizeof(struct ring_writer), "the fields of a ring_writer");
	space_write(space, THREAD_ADDRESS(thread, recorder.ring), ring, sizeof(ring));
	if (!inherited)
		thread_write_calls(thread, &(struct call_stack){ 0 });
	if (space->threads->len > 1 && thread->tgid == space->pid)
		agent_set(space, threaded, true);
	if (space->supervisor->options->counts_fields)
		prepare_layout(thread);
	return true;
}

static void set_shares_fs(struct thread *thread, bool shares)
{
	slot_set(thread, shares_fs, shares);
	slot_set(thread, fs, NO_FS);
}

void agent_share_fs(struct thread *thread, struct thread *creator)
{
	thread->shares_fs_with = creator->tid;
	creator->fs_sharers++;
	set_shares_fs(thread, true);
	set_shares_fs(creator, true);
}

void agent_drop_thread(struct thread *thread)
{
	if (thread->slot == NO_ID)
		return;
	struct thread *creator = thread_find(thread->space->supervisor, thread->shares_fs_with);
	if (creator && creator->space == thread->space && creator->slot != NO_ID &&
	    creator->fs_sharers && --creator->fs_sharers == 0 && !creator->shares_fs_with)
		slot_set(creator, shares_fs, false);
	struct supervisor *supervisor = thread->space->supervisor;
	if (supervisor->options->counts_fields)
		*map_insert(&supervisor->successors, thread->id) = supervisor->thread_count;
	vacate_slot(thread->space, thread->slot);
	thread->slot = NO_ID;
}
