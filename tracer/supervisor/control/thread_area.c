// Gives each thread an area, the stretch of the agent's memory that holds its state and counters.
#include "tracer/supervisor/control/thread_area.h"

#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

static bool find_area(struct injection *injection, struct thread *thread)
{
	struct agent_link *link = thread->space->agent;
	return thread->area != NO_ID || g_ptr_array_find(link->areas, NULL, &thread->area) ||
	       (agent_add_area(injection) && g_ptr_array_find(link->areas, NULL, &thread->area));
}

// Cache lines can be shared only among threads, so code is translated to log them once there are
// two.
static void prepare_layout(struct thread *thread)
{
	struct space *space = thread->space;
	agent_set(space, counts_fields, true);
	area_set(thread, lines.thread, thread->id);
	area_set(thread, lines.log_used, 0);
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
	const struct channel_lease *channel = thread->channel;
	uint64_t shared = link->base + CHANNEL_FILE_OFFSET + channel->offset,
		 window = link->channel_window;
	bool inherited = thread->area != NO_ID;
	while (window < channel->offset + channel_size(channel->words))
		window *= 2;
	INJECTION(injection, thread);
	if (!inject_widen(&injection, link->base + CHANNEL_FILE_OFFSET, &link->channel_window,
			  window) ||
	    !find_area(&injection, thread))
		return false;
	link->areas->pdata[thread->area] = thread;
	area_set(thread, self, THREAD_ADDRESS(thread, registers));
	if (link->checks_accesses)
		area_set(thread, checks.id, thread->id);
	area_set(thread, shares_fs, false);
	area_set(thread, fs, thread->regs.fs_base);
	area_set(thread, tid, status_number(thread_status(thread), "NSpid", 10));
	const uint64_t ring[sizeof(struct ring_writer) / sizeof(uint64_t)] = {
		shared, shared + CHANNEL_HEADER_SIZE, channel->words - 1, channel->number
	};
	_Static_assert(offsetof(struct ring_writer, head) == 4 * sizeof(uint64_t), "the rest is 0");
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
	area_set(thread, shares_fs, shares);
	area_set(thread, fs, NO_FS);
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
	if (thread->area == NO_ID)
		return;
	struct thread *creator = thread_find(thread->space->supervisor, thread->shares_fs_with);
	if (creator && creator->space == thread->space && creator->area != NO_ID &&
	    creator->fs_sharers && --creator->fs_sharers == 0 && !creator->shares_fs_with)
		area_set(creator, shares_fs, false);
	struct supervisor *supervisor = thread->space->supervisor;
	if (supervisor->options->counts_fields)
		*map_insert(&supervisor->successors, thread->id) = supervisor->thread_count;
	vacate_area(thread->space, thread->area);
	thread->area = NO_ID;
}
