// Starts a freeze, and bounds how long a thread that cannot stop may hold the others.
#include "tracer/supervisor/process/freeze.h"

#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { STALL_CHECK_INTERVAL = 250000, STALL_PATIENCE = 5 * G_USEC_PER_SEC };

// A thread that waits for its vfork child would never stop while the child is frozen.
static bool can_freeze(const struct space *space)
{
	return !space->vforks && !space->held_at_exit &&
	       g_get_monotonic_time() >= space->postponed_until;
}

void begin_freeze(struct space *space)
{
	if (!space->jobs_since)
		space->jobs_since = g_get_monotonic_time();
	if (space->freezing || !can_freeze(space))
		return;
	space->freezing = true;
	space->stall_check = g_get_monotonic_time() + STALL_CHECK_INTERVAL;
	FOR_EACH_THREAD (thread, space) {
		if (thread->state != THREAD_EXITING)
			thread_interrupt(thread);
	}
}

void space_request(struct space *space, enum job job)
{
	space->jobs |= job;
	space->supervisor->has_jobs = true;
	begin_freeze(space);
}

void space_give_up(struct space *space, const char *reason)
{
	if (!space->gave_up)
		space_note(space, true, "Tracing stopped because %s.", reason);
	space->gave_up = true;
	space_request(space, JOB_DETACH);
}

void thread_lose(struct thread *thread, const char *reason)
{
	struct space *space = thread->space;
	thread->state = THREAD_LOST;
	thread->needs = 0;
	space->vforks -= thread->in_vfork;
	thread->in_vfork = false;
	space->has_lost_threads = true;
	space_give_up(space, reason);
}

static bool sleeps_uninterruptibly(const struct thread *thread)
{
	if (thread->state == THREAD_FROZEN || thread->state == THREAD_LOST ||
	    thread->state == THREAD_EXITING)
		return false;
	g_autofree char *status = proc_read(thread->tid, "status", NULL);
	return status_state(status) == 'D';
}

bool freeze_is_stalled(struct space *space)
{
	int64_t now = g_get_monotonic_time();
	bool is_due = now >= space->stall_check, stalled = false;
	if (is_due)
		space->stall_check = now + STALL_CHECK_INTERVAL;
	wake_at(space->supervisor, space->stall_check);
	if (!is_due || (!space->freezing && !space->vforks))
		return false;
	FOR_EACH_THREAD (thread, space) {
		if (space->freezing ? !sleeps_uninterruptibly(thread) : !thread->in_vfork)
			continue;
		if (now - space->jobs_since < STALL_PATIENCE)
			stalled = space->freezing;
		else
			thread_lose(thread,
				    "a thread slept in the kernel and could not be stopped");
	}
	return stalled;
}
