// Follows clones, execs and exits, and holds a process at its exit for the leak check.
#include "tracer/supervisor/control/lifecycle.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/control/crash.h"
#include "tracer/supervisor/control/install.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/control/take_snapshot.h"
#include "tracer/supervisor/control/thread_area.h"
#include "tracer/supervisor/counters/page_readout.h"
#include "tracer/supervisor/process/await.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum {
	HELD_EXIT_PATIENCE = 5 * G_USEC_PER_SEC,
	HELD_EXIT_POLL = 20000,
	I386_CLONE = 120,
	I386_VFORK = 190
};

static uint64_t clone_flags(const struct thread *parent)
{
	switch (parent->regs.orig_rax) {
	case SYS_clone:
		return parent->regs.rdi;
	case SYS_clone3:
		return ptrace(PTRACE_PEEKDATA, parent->tid, parent->regs.rdi, 0);
	case I386_CLONE:
		return parent->regs.rbx;
	case SYS_vfork:
	case I386_VFORK:
		return CLONE_VM | CLONE_VFORK;
	default:
		return 0;
	}
}

static bool await_first_stop(struct supervisor *supervisor, pid_t tid, int *ret_status)
{
	void *early;
	if (!g_hash_table_steal_extended(supervisor->early_stops, GINT_TO_POINTER(tid), NULL,
					 &early))
		return await_thread(supervisor, tid, ret_status) == AWAIT_STATUS &&
		       WIFSTOPPED(*ret_status);
	*ret_status = GPOINTER_TO_INT(early);
	return true;
}

static bool is_wanted(const struct supervisor *supervisor, pid_t pid)
{
	return !supervisor->detaching &&
	       (supervisor->options->follow || program_is(supervisor->program, pid));
}

// The parent stays stopped meanwhile, since its state tells where the child begins.
void on_clone(struct thread *parent, pid_t child_tid)
{
	struct space *space = parent->space;
	struct supervisor *supervisor = space->supervisor;
	struct wait_result first = { child_tid, 0 };
	if (child_tid <= 0 || thread_find(supervisor, child_tid))
		return;
	if (!await_first_stop(supervisor, child_tid, &first.status)) {
		if (proc_is_traced_by_us(child_tid) && !proc_is_zombie(child_tid)) {
			g_hash_table_add(supervisor->strays, GINT_TO_POINTER(child_tid));
			space_give_up(space, "a new thread or process did not begin to run");
		}
		return;
	}
	uint64_t flags = clone_flags(parent);
	if (flags & CLONE_VFORK) {
		parent->in_vfork = true;
		space->vforks++;
	}
	if (!(flags & CLONE_VM)) {
		space = space_create(supervisor, child_tid, ORIGIN_FORK,
				     !space_is_traced(space) ? NULL : space);
		space->unwanted = !is_wanted(supervisor, child_tid);
		space->parent_pid = parent->tgid;
	}
	struct thread *child = thread_create(supervisor, space, child_tid,
					     flags & CLONE_THREAD ? parent->tgid : child_tid);
	// One that has been killed already has no state worth keeping.
	if (first.status >> 16 == PTRACE_EVENT_STOP && thread_fetch_registers(child)) {
		child->group_stopped = WSTOPSIG(first.status) != SIGTRAP;
		if (flags & CLONE_VM)
			install_in_thread(child, parent);
		else
			install_in_child(child, parent);
		first.status = W_STOPCODE(child->group_stopped ? SIGSTOP : SIGTRAP) |
			       PTRACE_EVENT_STOP << 16;
	}
	g_array_prepend_val(supervisor->deferred, first);
}

void on_vfork_done(struct thread *thread)
{
	if (thread->in_vfork)
		thread->space->vforks--;
	thread->in_vfork = false;
}

void remove_thread(struct supervisor *supervisor, struct thread *thread)
{
	struct space *space = thread->space;
	if (space) {
		on_vfork_done(thread);
		agent_drop_thread(thread);
		thread_close_channel(thread);
		if (space->held_at_exit == thread)
			space->held_at_exit = NULL;
	}
	thread_destroy(supervisor, thread);
}

struct thread *on_exec(struct supervisor *supervisor, struct thread *thread)
{
	pid_t pid = thread->tid;
	struct space *old = thread->space;
	// A vfork child has so far lived in its parent's address space.
	pid_t parent_pid = !old ? 0 : old->pid == pid ? old->parent_pid : old->pid;
	remove_thread(supervisor, thread);
	for (size_t i = old ? old->threads->len : 0; i--;) {
		if (((struct thread *)old->threads->pdata[i])->tgid == pid)
			remove_thread(supervisor, old->threads->pdata[i]);
	}
	if (old && !old->threads->len)
		space_end(old, END_EXEC, 0);
	struct space *space = space_create(supervisor, pid, ORIGIN_EXEC, NULL);
	space->unwanted = !is_wanted(supervisor, pid);
	space->parent_pid = parent_pid;
	thread = thread_create(supervisor, space, pid, pid);
	space_request(space, JOB_INSTALL);
	return thread;
}

static bool is_alone(const struct thread *thread, bool among_processes)
{
	FOR_EACH_THREAD (other, thread->space) {
		if (other->state != THREAD_EXITING &&
		    (!among_processes || other->tgid != thread->tgid))
			return false;
	}
	return true;
}

struct resumption on_exit_stop(struct thread *thread)
{
	struct space *space = thread->space;
	int status = (int)thread_event_message(thread);
	uint64_t call = thread->regs.orig_rax;
	thread->needs = 0;
	// A thread that is killed while it clones reports no child.
	if (is_clone_call(call) && (long)thread->regs.rax > 0)
		on_clone(thread, (pid_t)thread->regs.rax);
	on_vfork_done(thread);
	if (thread->channel && thread->tgid == space->pid) {
		thread_announce_name(thread);
		thread_leave_for_good(thread);
		snapshot_note_exit(thread, call == SYS_exit);
		crash_report(thread, status);
	}
	thread->state = THREAD_EXITING;
	// Once it runs on, it can be joined, and a new thread can get its FS base.
	agent_drop_thread(thread);
	// An exec waits for the threads that it kills, so those must not be held.
	bool ends_process = call == SYS_exit_group || WIFSIGNALED(status);
	if (!space->held_at_exit && space->id != NO_ID && is_alone(thread, ends_process)) {
		space->held_at_exit = thread;
		space->exit_held_until = g_get_monotonic_time() + HELD_EXIT_PATIENCE;
	}
	return space->held_at_exit == thread ? HOLD : RUN;
}

void check_held_exit(struct space *space)
{
	struct thread *held_at_exit = space->held_at_exit;
	if (!held_at_exit)
		return;
	int64_t now = g_get_monotonic_time();
	// A thread that is killed as it exits makes no stop, and a leader's death is reported last.
	bool all_stopped = true;
	FOR_EACH_THREAD (thread, space) {
		all_stopped = all_stopped &&
			      (thread->state == THREAD_EXITING ||
			       (thread->tid == thread->tgid && proc_is_zombie(thread->tid)));
	}
	if (!all_stopped && now < space->exit_held_until) {
		wake_at(space->supervisor, now + HELD_EXIT_POLL);
		return;
	}
	read_out_accesses(space);
	if (all_stopped && !space->gave_up && space_is_traced(space))
		snapshot_take(space);
	space->held_at_exit = NULL;
	space->jobs = 0;
	thread_resume(held_at_exit, RUN);
}

void on_death(struct supervisor *supervisor, struct thread *thread, int status)
{
	struct space *space = thread->space;
	// A leader's death is reported last, or not at all if it had ended before the attach.
	bool ends_process = space && thread->tgid == space->pid &&
			    (thread->tid == space->pid || space->threads->len == 1);
	// A kill moves a stopped thread on to its exit stop, and resuming it from the first stop
	// then ends the second unseen. The registers of the first may hold the only pointer to a
	// block.
	if (space && thread->channel && thread->tgid == space->pid &&
	    thread->state != THREAD_EXITING && !thread_is_on_agent_stack(thread))
		snapshot_note_exit(thread, false);
	remove_thread(supervisor, thread);
	if (!space)
		return;
	if (ends_process) {
		space->exit_status = status;
		if (space->id == NO_ID && space->origin == ORIGIN_ATTACH &&
		    program_is(supervisor->program, space->pid) && !supervisor->program->gone)
			program_refuse(supervisor, "it has already exited");
		if (!supervisor->program->launched)
			program_saw_death(supervisor, space->pid, status);
	}
	status = space->exit_status;
	if (space->threads->len)
		check_held_exit(space);
	else if (WIFSIGNALED(status))
		space_end(space, END_SIGNAL, WTERMSIG(status));
	else
		space_end(space, END_EXIT, WEXITSTATUS(status));
}
