#include "tracer/supervisor/control/stops.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tracer/supervisor/breakpoints/trap_mask.h"
#include "tracer/supervisor/breakpoints/traps.h"
#include "tracer/supervisor/control/lifecycle.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/requests.h"
#include "tracer/supervisor/control/restart.h"
#include "tracer/supervisor/control/signals.h"
#include "tracer/supervisor/control/storm.h"
#include "tracer/supervisor/control/suspensions.h"
#include "tracer/supervisor/process/thread.h"

// More may be pending, but the mailboxes and the jobs must have their turn.
enum { STOPS_PER_ROUND = 64 };

// The one stop at which a thread may be frozen, changed at will, or left stopped.
static void on_event_stop(struct thread *thread)
{
	struct space *space = thread->space;
	restart_if_interrupted(thread);
	storm_relent(thread, space->freezing || thread->must_step || thread->must_leave);
	serve_memory(thread);
	trap_mask_send_owed(thread);
	if (thread->stepping || (space->freezing && trap_is_pending(thread))) {
		thread_resume(thread, 0);
		return;
	}
	if (thread->steering && !keep_steering(thread, true))
		return;
	suspend_calls(thread);
	if (!space->freezing && !thread->must_step && !thread->must_leave) {
		thread_enter(thread);
		trap_mask_lift(thread);
		thread_release(thread);
	} else if (!thread_leave(thread) && !space->agent_is_stuck) {
		steer(thread, NULL);
	} else if (thread->must_leave) {
		let_vfork_child_go(thread);
	} else if (space->freezing) {
		thread->must_step = false;
		thread->frozen = true;
	} else {
		step_original(thread);
	}
}

static void on_syscall_stop(struct thread *thread)
{
	if (thread->steering) {
		keep_steering(thread, false);
		return;
	}
	storm_relent(thread, !thread_is_on_agent_stack(thread));
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info);
	bool at_entry = info.op == PTRACE_SYSCALL_INFO_ENTRY;
	if (!at_entry) {
		restart_if_interrupted(thread);
		if (!restart_is_pending(thread))
			thread->deadline = 0;
	}
	follow_suspensions(thread, at_entry);
	if (thread->space->engine == ENGINE_TRAPS)
		follow_trapped_syscall(thread, at_entry);
	thread_resume(thread, 0);
}

static void on_stop(struct supervisor *supervisor, struct thread *thread, int event, int signal)
{
	// Registers that are the program's own may be newer here than in the kernel.
	if (!(thread->outside && thread->regs_changed) && !thread_fetch_registers(thread))
		return;
	if (event == PTRACE_EVENT_STOP) {
		thread->group_stopped = signal != SIGTRAP;
		program_saw_job_control(supervisor, thread, signal);
	}
	if (event == PTRACE_EVENT_EXEC) {
		on_exec(supervisor, thread);
	} else if (!thread->space) {
		if (event == PTRACE_EVENT_STOP)
			thread_release(thread);
		else
			thread_resume(thread, event ? 0 : signal);
	} else if (event == PTRACE_EVENT_STOP) {
		on_event_stop(thread);
	} else if (event == PTRACE_EVENT_EXIT) {
		on_exit_stop(thread);
	} else if (event) {
		if (event == PTRACE_EVENT_VFORK_DONE)
			on_vfork_done(thread);
		else
			on_clone(thread, (pid_t)thread_event_message(thread));
		thread_resume(thread, 0);
	} else if (signal == SYSCALL_STOP) {
		on_syscall_stop(thread);
	} else {
		on_signal(thread, signal);
	}
}

static void on_unknown(struct supervisor *supervisor, pid_t tid, int status)
{
	int event = status >> 16;
	// The leader had ended before we attached, and another thread has taken its id.
	if (event == PTRACE_EVENT_EXEC) {
		unsigned long former = 0;
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &former);
		const struct thread *caller = thread_find(supervisor, (pid_t)former);
		on_exec(supervisor,
			thread_create(supervisor, caller ? caller->space : NULL, tid, tid));
	} else if (event == PTRACE_EVENT_EXIT) {
		ptrace(PTRACE_CONT, tid, 0, 0);
	}
	if (event == PTRACE_EVENT_STOP)
		g_hash_table_insert(supervisor->early_stops, GINT_TO_POINTER(tid),
				    GINT_TO_POINTER(status));
	else
		g_hash_table_remove(supervisor->early_stops, GINT_TO_POINTER(tid));
}

static void dispatch(struct supervisor *supervisor, struct wait_result result)
{
	struct thread *thread = thread_find(supervisor, result.tid);
	if (!thread)
		on_unknown(supervisor, result.tid, result.status);
	else if (WIFSTOPPED(result.status))
		on_stop(supervisor, thread, result.status >> 16, WSTOPSIG(result.status));
	else
		on_death(supervisor, thread, result.status);
	if (!WIFSTOPPED(result.status))
		program_saw_death(supervisor, result.tid, result.status);
}

static bool next_result(struct supervisor *supervisor, struct wait_result *ret)
{
	if (supervisor->deferred->len) {
		*ret = g_array_index(supervisor->deferred, struct wait_result, 0);
		return g_array_remove_index(supervisor->deferred, 0);
	}
	ret->tid = waitpid(-1, &ret->status, __WALL | WNOHANG);
	return ret->tid > 0;
}

bool handle_stops(struct supervisor *supervisor)
{
	int count = 0;
	for (struct wait_result result; (count < STOPS_PER_ROUND || supervisor->deferred->len) &&
					next_result(supervisor, &result);
	     count++)
		dispatch(supervisor, result);
	return count;
}
