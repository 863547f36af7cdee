// Collects wait statuses, hands each to its handler, and resumes the thread as that says.
#include "tracer/supervisor/control/stops.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tracer/supervisor/control/lifecycle.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/requests.h"
#include "tracer/supervisor/control/restart.h"
#include "tracer/supervisor/control/safepoint.h"
#include "tracer/supervisor/control/signal_flood.h"
#include "tracer/supervisor/control/signals.h"
#include "tracer/supervisor/control/suspensions.h"
#include "tracer/supervisor/process/thread.h"

// More may be pending, but the mailboxes and the jobs must have their turn.
enum { STOPS_PER_ROUND = 64 };

// This is the one stop at which a thread may be frozen, changed at will, or left stopped.
static struct resumption on_event_stop(struct thread *thread)
{
	struct space *space = thread->space;
	restart_if_interrupted(thread);
	flood_relent(thread, space->freezing || thread->needs);
	serve_memory(thread);
	if (thread->state == THREAD_SEEKING)
		safepoint_follow(thread, true);
	if (thread->state == THREAD_LOST)
		return HOLD;
	if (!space->engine->settle(thread) || thread->state == THREAD_SEEKING ||
	    thread->state == THREAD_STEPPING)
		return RUN;
	suspend_calls(thread);
	if (!space->freezing && !thread->needs) {
		thread_enter(thread);
		space->engine->before_own_code(thread);
		return RELEASE;
	}
	if (!(space->freezing ? thread_leave(thread) : thread_leave_here(thread)))
		return safepoint_seek(thread, NULL);
	// Patches that such a thread meets find no state for it, and step aside.
	if (thread->needs & NEEDS_DETACH)
		return DETACH;
	if (!space->freezing)
		return step_original(thread);
	thread->needs = 0;
	thread->state = THREAD_FROZEN;
	return HOLD;
}

static struct resumption on_syscall_stop(struct thread *thread)
{
	if (thread->state == THREAD_SEEKING) {
		safepoint_follow(thread, false);
		return RUN;
	}
	flood_relent(thread, !thread_is_on_agent_stack(thread));
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info);
	bool at_entry = info.op == PTRACE_SYSCALL_INFO_ENTRY;
	if (!at_entry) {
		restart_if_interrupted(thread);
		if (!restart_is_pending(thread))
			thread->deadline = 0;
	}
	follow_suspensions(thread, at_entry);
	if (thread->space->engine->follow_syscall)
		thread->space->engine->follow_syscall(thread, at_entry);
	return RUN;
}

static bool is_clone_event(int event)
{
	return event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK ||
	       event == PTRACE_EVENT_VFORK;
}

static int signal_to_deliver(int status)
{
	return status >> 16 || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
}

static struct resumption on_stop(struct thread *thread, int status)
{
	int event = status >> 16;
	if (!thread->space)
		return event == PTRACE_EVENT_STOP ? RELEASE : run_with(signal_to_deliver(status));
	if (thread->state == THREAD_LOST && event != PTRACE_EVENT_EXIT && !is_clone_event(event))
		return event == PTRACE_EVENT_STOP ? HOLD : run_with(signal_to_deliver(status));
	switch (event) {
	case 0:
		return WSTOPSIG(status) == SYSCALL_STOP ? on_syscall_stop(thread)
							: on_signal(thread, WSTOPSIG(status));
	case PTRACE_EVENT_STOP:
		return on_event_stop(thread);
	case PTRACE_EVENT_EXIT:
		flood_relent(thread, true);
		return on_exit_stop(thread);
	case PTRACE_EVENT_VFORK_DONE:
		on_vfork_done(thread);
		return RUN;
	default:
		if (is_clone_event(event))
			on_clone(thread, (pid_t)thread_event_message(thread));
		return RUN;
	}
}

static void handle_stop(struct supervisor *supervisor, struct thread *thread, int status)
{
	int event = status >> 16;
	if (!thread_fetch_registers(thread))
		return;
	if (event == PTRACE_EVENT_STOP) {
		thread->group_stopped = WSTOPSIG(status) != SIGTRAP;
		program_saw_job_control(supervisor, thread, WSTOPSIG(status));
	} else if (event == PTRACE_EVENT_EXEC) {
		thread = on_exec(supervisor, thread);
	}
	struct resumption resumption = on_stop(thread, status);
	thread_resume(thread, resumption);
	if (resumption.kind == RESUME_DETACH)
		remove_thread(supervisor, thread);
	else if (event == PTRACE_EVENT_EXIT && thread->space)
		check_held_exit(thread->space);
}

static void on_unknown(struct supervisor *supervisor, pid_t tid, int status)
{
	int event = status >> 16;
	if (g_hash_table_remove(supervisor->strays, GINT_TO_POINTER(tid))) {
		ptrace(PTRACE_DETACH, tid, 0, (long)signal_to_deliver(status));
		return;
	}
	// The leader had ended before we attached, and another thread has taken its id.
	if (event == PTRACE_EVENT_EXEC) {
		unsigned long former = 0;
		ptrace(PTRACE_GETEVENTMSG, tid, 0, &former);
		const struct thread *caller = thread_find(supervisor, (pid_t)former);
		handle_stop(supervisor,
			    thread_create(supervisor, caller ? caller->space : NULL, tid, tid),
			    status);
	} else if (WIFSTOPPED(status) && event != PTRACE_EVENT_STOP) {
		ptrace(PTRACE_CONT, tid, 0, (long)signal_to_deliver(status));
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
		handle_stop(supervisor, thread, result.status);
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
	// The kernel forgets a signal whose stop has been collected, and would not deliver it if we
	// died. So such a stop is only looked at; resuming the thread ends it all the same.
	siginfo_t change = { 0 };
	supervisor->has_stops = supervisor->has_stops &&
				!waitid(P_ALL, 0, &change, WEXITED | WNOHANG | WNOWAIT | __WALL) &&
				change.si_pid;
	if (!supervisor->has_stops)
		return false;
	*ret = (struct wait_result){ change.si_pid, W_STOPCODE(change.si_status) };
	return (change.si_code == CLD_TRAPPED && change.si_status <= SYSCALL_STOP) ||
	       waitpid(ret->tid, &ret->status, __WALL | WNOHANG) > 0;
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
