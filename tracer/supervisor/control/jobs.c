// Runs the jobs of each address space once its threads are frozen, and thaws them again.
#include "tracer/supervisor/control/jobs.h"

#include "tracer/supervisor/control/copies.h"
#include "tracer/supervisor/control/engines.h"
#include "tracer/supervisor/control/install.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/renewal.h"
#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/control/take_snapshot.h"
#include "tracer/supervisor/counters/page_readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"
#include "tracer/supervisor/process/uplink.h"

enum { MAX_POSTPONEMENTS = 40, POSTPONEMENT = 200, REPORT_PATIENCE = 2 * G_USEC_PER_SEC };
enum { REST_AFTER_STALL = 500000 };

static bool skips_leak_check(const struct space *space)
{
	return space->supervisor->options->skips_leak_check;
}

static bool is_reported(const struct space *space)
{
	return space->id != NO_ID && space_is_traced(space) && !space->supervisor->uplink->closed;
}

// What can be done while the processes still run is done for all of them first. Without a leak
// check, only the last counts need to be those of one moment.
static void request_of_all(struct supervisor *supervisor, enum job job)
{
	FOR_EACH_SPACE (space, supervisor) {
		if (is_reported(space) && !skips_leak_check(space))
			copy_prepare(space);
		else if (is_reported(space) && job == JOB_REPORT)
			read_out_accesses(space);
	}
	FOR_EACH_SPACE (space, supervisor) {
		if (job == JOB_DETACH || !space->passed_over)
			space_request(space, job);
	}
}

void request_report(struct supervisor *supervisor)
{
	if (supervisor->report_deadline || supervisor->detaching)
		return;
	supervisor->report_deadline = g_get_monotonic_time() + REPORT_PATIENCE;
	request_of_all(supervisor, JOB_REPORT);
}

void request_detach(struct supervisor *supervisor)
{
	supervisor->detaching = true;
	request_of_all(supervisor, JOB_DETACH);
}

static void thaw(struct space *space)
{
	space->freezing = space->report_taken = false;
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_FROZEN) {
			thread_enter(thread);
			space->engine->before_own_code(thread);
			thread_resume(thread, RELEASE);
		}
	}
}

// Lets the threads run on a little, in the hope of a better moment. Returns false if it is high
// time.
static bool postpone(struct space *space)
{
	if (space->postponements++ >= MAX_POSTPONEMENTS)
		return false;
	space->postponed_until =
		g_get_monotonic_time() + (int64_t)POSTPONEMENT * space->postponements;
	thaw(space);
	return true;
}

// *ret_worker is a frozen thread, or NULL if all that remain are lost.
static bool is_frozen(const struct space *space, struct thread **ret_worker)
{
	*ret_worker = NULL;
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_FROZEN)
			*ret_worker = *ret_worker ?: thread;
		else if (thread->state != THREAD_EXITING && thread->state != THREAD_LOST)
			return false;
	}
	return *ret_worker || space->has_lost_threads;
}

static void detach(struct space *space, struct thread *worker)
{
	if (space_is_traced(space))
		space->engine->remove(space, worker);
	FOR_EACH_THREAD (thread, space) {
		if (thread->state == THREAD_EXITING)
			continue;
		space->engine->before_kernel(thread);
		if (!thread_resume(thread, DETACH) && thread->state == THREAD_LOST)
			g_hash_table_add(space->supervisor->strays, GINT_TO_POINTER(thread->tid));
	}
	program_was_detached(space->supervisor->program, space->pid);
	space_end(space, END_DETACHED, 0);
}

static void run_patch_job(struct space *space, struct thread *worker)
{
	if (space->jobs & JOB_PATCH && !(space->jobs & JOB_DETACH))
		patch_or_switch(worker);
}

static void run_jobs(struct space *space, struct thread *worker)
{
	bool installs = space->jobs & JOB_INSTALL && !(space->jobs & JOB_DETACH);
	if (installs && space->origin == ORIGIN_ATTACH && attach_seize_latecomers(space))
		return;
	if (installs)
		install(worker);
	else if (space->jobs & JOB_INSTALL && space->has_lost_threads)
		install_decline(space, "a thread sleeps in the kernel and cannot be stopped");
	bool has_attached = space->jobs & JOB_INSTALL && space->origin == ORIGIN_ATTACH;
	space->jobs &= ~JOB_INSTALL;
	if (has_attached && is_reported(space) && !space->gave_up)
		snapshot_take_first(space);
	run_patch_job(space, worker);
	if (space->jobs & JOB_REAP)
		copies_reap(space);
	if (space->jobs & JOB_RENEW_CACHE && !(space->jobs & JOB_DETACH))
		renew_cache(worker);
	if (space->jobs & JOB_GROW_CACHE && !(space->jobs & JOB_DETACH) &&
	    !agent_widen_cache(worker))
		space_give_up(space, "the code cache could not grow in it");
	space->jobs &= JOB_REPORT | JOB_DETACH;
	if (space->jobs && is_reported(space)) {
		if (!space->gave_up && !skips_leak_check(space) && !snapshot_is_timely(space) &&
		    postpone(space))
			return;
		if (!skips_leak_check(space) || space->jobs & JOB_DETACH)
			read_out_accesses(space);
		if (!space->gave_up)
			snapshot_take(space);
		// The snapshot may have been the first to see an allocator that is being loaded.
		run_patch_job(space, worker);
	}
	space->postponements = 0;
	space->jobs_since = 0;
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
	if (space->freezing && (space->vforks || space->held_at_exit))
		thaw(space);
	if (!space->jobs) {
		space->jobs_since = 0;
		return;
	}
	if (freeze_is_stalled(space)) {
		space->postponed_until = g_get_monotonic_time() + REST_AFTER_STALL;
		thaw(space);
	}
	begin_freeze(space);
	struct thread *worker;
	if (space->freezing && is_frozen(space, &worker))
		run_jobs(space, worker);
}

// A verdict holds only until the next call, so all stay frozen until the report is ordered.
static void finish_report(struct supervisor *supervisor)
{
	bool overdue = g_get_monotonic_time() >= supervisor->report_deadline;
	FOR_EACH_SPACE (space, supervisor) {
		if (space->jobs & JOB_REPORT && !overdue) {
			wake_at(supervisor, supervisor->report_deadline);
			return;
		}
	}
	supervisor->report_deadline = 0;
	uplink_send_event(supervisor->uplink, (struct event){ .type = EVENT_REPORT });
	uplink_push(supervisor->uplink);
	FOR_EACH_SPACE (space, supervisor) {
		space->jobs &= ~JOB_REPORT;
		if (space->report_taken || (space->freezing && !space->jobs))
			thaw(space);
	}
}

void advance_jobs(struct supervisor *supervisor)
{
	if (!supervisor->has_jobs && !supervisor->report_deadline)
		return;
	for (size_t i = supervisor->spaces->len; i--;)
		advance(supervisor->spaces->pdata[i]);
	if (supervisor->report_deadline)
		finish_report(supervisor);
	supervisor->has_jobs = false;
	FOR_EACH_SPACE (space, supervisor) {
		supervisor->has_jobs |= space->jobs || space->freezing;
		if (space->jobs && !space->freezing && !space->vforks && !space->held_at_exit)
			wake_at(supervisor, space->postponed_until);
	}
}
