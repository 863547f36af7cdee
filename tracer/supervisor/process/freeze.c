#include "tracer/supervisor/process/freeze.h"

#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

// A thread that waits for its vfork child would never stop while the child is frozen.
static bool can_freeze(const struct space *space)
{
	return !space->vforks && !space->anchor && g_get_monotonic_time() >= space->postponed_until;
}

void begin_freeze(struct space *space)
{
	if (space->freezing || !can_freeze(space))
		return;
	space->freezing = true;
	FOR_EACH_THREAD(thread, space)
	{
		if (!thread->exiting)
			thread_interrupt(thread);
	}
}

void space_request(struct space *space, enum job job)
{
	space->jobs |= job;
	begin_freeze(space);
}

void space_give_up(struct space *space, const char *reason)
{
	if (!space->gave_up)
		space_note(space, true, "Tracing stopped because %s.", reason);
	space->gave_up = true;
	space_request(space, JOB_DETACH);
}
