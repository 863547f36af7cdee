#include "tracer/supervisor/control/jobs.h"

#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/breakpoints/patches.h"
#include "tracer/supervisor/breakpoints/trap_mask.h"
#include "tracer/supervisor/control/install.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/snapshot.h"
#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/counters/harvest.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"

enum { MAX_POSTPONEMENTS = 40, POSTPONEMENT = 200, REPORT_PATIENCE = 2 * G_USEC_PER_SEC };

void request_report(struct supervisor *supervisor)
{
	if (supervisor->report_deadline || supervisor->detaching)
		return;
	supervisor->report_deadline = g_get_monotonic_time() + REPORT_PATIENCE;
	FOR_EACH_SPACE(space, supervisor)
	{
		space_request(space, JOB_REPORT);
	}
}

void request_detach(struct supervisor *supervisor)
{
	supervisor->detaching = true;
	FOR_EACH_SPACE(space, supervisor)
	{
		space_request(space, JOB_DETACH);
	}
}

static void thaw(struct space *space)
{
	space->freezing = space->report_taken = false;
	FOR_EACH_THREAD(thread, space)
	{
		if (thread->frozen) {
			thread_enter(thread);
			trap_mask_lift(thread);
			thread_release(thread);
		}
	}
}

// Lets the threads run on a little, in the hope of a better moment. False if it is high time.
static bool postpone(struct space *space)
{
	if (space->postponements++ >= MAX_POSTPONEMENTS)
		return false;
	space->postponed_until =
		g_get_monotonic_time() + (int64_t)POSTPONEMENT * space->postponements;
	thaw(space);
	return true;
}

// NULL until all are frozen.
static struct thread *frozen_thread(const struct space *space)
{
	struct thread *found = NULL;
	FOR_EACH_THREAD(thread, space)
	{
		if (!thread->frozen && !thread->exiting)
			return NULL;
		if (!found && thread->frozen)
			found = thread;
	}
	return found;
}

static void detach(struct space *space, struct thread *worker)
{
	breakpoints_restore(space, worker);
	if (space->agent_is_stuck)
		agent_set(space, supervised, false);
	else if (space->agent)
		agent_remove(worker);
	trap_mask_restore_action(worker);
	FOR_EACH_THREAD(thread, space)
	{
		if (thread->frozen) {
			trap_mask_impose(thread);
			thread_detach(thread);
		}
	}
	program_was_detached(space->supervisor->program, space->pid);
	space_end(space, END_DETACHED, 0);
}

static bool wants_snapshot(const struct space *space)
{
	return space->jobs & (JOB_REPORT | JOB_DETACH) && space->id != NO_ID &&
	       space->engine != ENGINE_NONE && !space->supervisor->uplink->closed;
}

static void run_jobs(struct space *space, struct thread *worker)
{
	if (space->jobs & JOB_INSTALL && !(space->jobs & JOB_DETACH))
		install(worker);
	space->jobs &= ~JOB_INSTALL;
	if (space->jobs & JOB_PATCH && !(space->jobs & JOB_DETACH))
		patch_breakpoints(worker);
	if (space->jobs & JOB_GROW_CACHE && !agent_widen_cache(worker))
		space_give_up(space, "the code cache could not grow in it");
	space->jobs &= JOB_REPORT | JOB_DETACH;
	if (wants_snapshot(space)) {
		if (!space->gave_up && !snapshot_is_timely(space) && postpone(space))
			return;
		harvest_accesses(space);
		if (!space->gave_up)
			snapshot_take(space);
	}
	space->postponements = 0;
	space->report_taken = space->jobs & JOB_REPORT;
	if (space->jobs & JOB_DETACH) {
		detach(space, worker);
		return;
	}
	space->jobs = 0;
	if (!space->report_taken)
		thaw(space);
}

static void advance(struct space *space)
{
	if (space->freezing && (space->vforks || space->anchor))
		thaw(space);
	if (!space->jobs)
		return;
	begin_freeze(space);
	struct thread *worker = space->freezing ? frozen_thread(space) : NULL;
	if (worker)
		run_jobs(space, worker);
}

// A verdict holds only until the next call, so all stay frozen until the report is ordered.
static void finish_report(struct supervisor *supervisor)
{
	bool overdue = g_get_monotonic_time() >= supervisor->report_deadline;
	FOR_EACH_SPACE(space, supervisor)
	{
		if (space->jobs & JOB_REPORT && !overdue) {
			wake_at(supervisor, supervisor->report_deadline);
			return;
		}
	}
	supervisor->report_deadline = 0;
	uplink_send_event(supervisor->uplink, (struct event){ .type = EVENT_REPORT });
	uplink_push(supervisor->uplink);
	FOR_EACH_SPACE(space, supervisor)
	{
		space->jobs &= ~JOB_REPORT;
		if (space->report_taken || (space->freezing && !space->jobs))
			thaw(space);
	}
}

void advance_jobs(struct supervisor *supervisor)
{
	for (size_t i = supervisor->spaces->len; i--;)
		advance(supervisor->spaces->pdata[i]);
	if (supervisor->report_deadline)
		finish_report(supervisor);
	FOR_EACH_SPACE(space, supervisor)
	{
		if (space->jobs && !space->freezing && !space->vforks && !space->anchor)
			wake_at(supervisor, space->postponed_until);
	}
}
