// Watches for threads that wait for room in their rings, and ends a trace that the command has
// stopped serving. The uplink bounds the supervisor's own waits.
#include "tracer/supervisor/control/stall.h"

#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/control/jobs.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/uplink.h"

static bool any_writer_waits(const struct supervisor *supervisor)
{
	FOR_EACH_SPACE (space, supervisor) {
		FOR_EACH_THREAD (thread, space) {
			if (thread->channel && load_acquire(&thread->channel->shared->writer_waits))
				return true;
		}
	}
	return false;
}

// No record is lost: the threads finish their calls in the room that each ring has in reserve.
static void let_go(struct supervisor *supervisor)
{
	FOR_EACH_SPACE (space, supervisor) {
		space_give_up(space, "the command was stopped or blocked, as by a file system, and "
				     "the process had to wait for it");
		if (space->channel_file)
			store_release(&space->channel_file->header->reserves_are_open, true);
	}
	request_detach(supervisor);
}

void stall_check(struct supervisor *supervisor, int64_t now)
{
	struct uplink *uplink = supervisor->uplink;
	if (!supervisor->options->attach || (uplink->closed && !uplink->stalled))
		return;
	bool is_due = now >= supervisor->next_stall_check;
	if (is_due)
		supervisor->next_stall_check = now + PATIENCE_LOOK_INTERVAL;
	if (uplink->stalled || (is_due && any_writer_waits(supervisor) && !uplink_may_wait(uplink)))
		let_go(supervisor);
	wake_at(supervisor, supervisor->next_stall_check);
}
