// Chooses the engine of an address space, and sets it up there and in each new thread.
#include "tracer/supervisor/control/install.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "tracer/base/error.h"
#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/breakpoints/trap_mask.h"
#include "tracer/supervisor/breakpoints/trap_recorder.h"
#include "tracer/supervisor/control/active_calls.h"
#include "tracer/supervisor/control/engines.h"
#include "tracer/supervisor/control/jobs.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/requests.h"
#include "tracer/supervisor/control/selection.h"
#include "tracer/supervisor/control/setuid.h"
#include "tracer/supervisor/control/space_life.h"
#include "tracer/supervisor/control/take_snapshot.h"
#include "tracer/supervisor/control/thread_area.h"
#include "tracer/supervisor/counters/old_heap.h"
#include "tracer/supervisor/counters/page_readout.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/regions.h"
#include "tracer/supervisor/process/seccomp.h"
#include "tracer/supervisor/process/shadow_stack.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

static const char undumpable[] = "it is not dumpable, so only root may read its memory";

static void equip(struct thread *thread)
{
	struct space *space = thread->space;
	if (!space_is_traced(space) || thread->state == THREAD_EXITING)
		return;
	if (thread_announce(thread) && space->engine->add_thread(thread))
		return;
	thread->area = NO_ID;
	// A thread that has just been killed needs nothing.
	if (!thread_is_dying(thread))
		space_give_up(space, "there was no room for one more thread's records");
}

void install_decline(struct space *space, const char *cause)
{
	if (space->origin == ORIGIN_ATTACH && program_is(space->supervisor->program, space->pid)) {
		program_refuse(space->supervisor, cause);
		request_detach(space->supervisor);
		return;
	}
	space_note(space, true, "It ran untraced: %s.", cause);
	space_announce(space);
	space_request(space, JOB_DETACH);
}

static bool start_agent(struct thread *worker, GError **error)
{
	struct space *space = worker->space;
	// Without rdfsbase, the agent can find a thread's state only through GS.
	enum trace_mode mode = space->supervisor->options->mode;
	bool copies_all = mode == MODE_WATCH || mode == MODE_CHECK_ACCESSES ||
			  !(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE);
	bool copies_rseq = would_copy_rseq(space, copies_all);
	if (copies_rseq && space->origin != ORIGIN_EXEC)
		return fail(error, "it uses restartable sequences, which the agent cannot copy");
	space->locks_memory = status_number(thread_status(worker), "VmLck", 10);
	if (!seccomp_allows_agent(worker, error) || !agent_install(worker, error))
		return false;
	space->engine = &patch_engine;
	if (copies_all || copies_rseq)
		switch_to_cache_engine(space);
	space->hides_rseq = space->engine->copies_all_code && space->origin == ORIGIN_EXEC;
	agent_set(space, hides_rseq, space->hides_rseq);
	if (space->origin == ORIGIN_ATTACH)
		mark_old_heap(space);
	return true;
}

static bool start_traps(struct space *space, GError **error)
{
	space->channel_file =
		channel_file_create(memfd_create("ptrace-mtrace", MFD_CLOEXEC | MFD_ALLOW_SEALING),
				    space->supervisor->options->depth);
	if (!space->channel_file)
		return fail_errno(error, "there was no memory for its records");
	space->engine = &trap_engine;
	trap_mask_read_action(space);
	return true;
}

static bool start_engine(struct thread *worker, GError **error)
{
	struct space *space = worker->space;
	if (!shadow_stack_rule_out(worker, error))
		return false;
	if (space->supervisor->options->mode == MODE_NO_AGENT)
		return start_traps(space, error);
	g_autoptr(GError) cause = NULL;
	if (start_agent(worker, &cause))
		return true;
	// Traps would slow a service a hundredfold, so only a launch falls back to them.
	if (space->supervisor->options->attach)
		return fail(error, "%s; --no-agent does without it, but slows the process greatly",
			    cause->message);
	space_note(space, false,
		   "It was traced as with --no-agent, which is slow and counts no accesses: %s.",
		   cause->message);
	if (space->supervisor->options->mode == MODE_CHECK_ACCESSES)
		space_note_unchecked(space, g_strdup("None of its accesses were checked."));
	return start_traps(space, error);
}

static bool check_traceable(struct thread *worker, GError **error)
{
	struct space *space = worker->space;
	bool opened = space_open(space);
	if (space->origin == ORIGIN_EXEC && is_setuid(space->pid)) {
		if (opened && maps_refresh(space->maps, worker->tid, space->memory_fd, NULL))
			regain_privilege(worker);
		return fail(
			error,
			"it is a setuid program, which cannot have its privileges while traced");
	}
	if (worker->regs.cs != USER_CODE_SEGMENT)
		return fail(error,
			    "it is a 32-bit program, and only x86-64 programs can be traced");
	return opened || fail(error, "%s", undumpable);
}

void install(struct thread *worker)
{
	struct space *space = worker->space;
	g_autoptr(GError) error = NULL;
	bool traceable = check_traceable(worker, &error);
	space->passed_over =
		!program_is_selected(space->supervisor->options->only_programs, space->pid);
	// A setuid program must be let go to have its privileges, and its children go with it.
	if (space->unwanted || (space->passed_over && !traceable && is_setuid(space->pid)))
		space_request(space, JOB_DETACH);
	if (space->unwanted || space->passed_over)
		return;
	if (traceable)
		space_refresh(space);
	snapshot_note_start(space);
	if (!traceable || (!space->gave_up && !start_engine(worker, &error))) {
		install_decline(space, error->message);
		return;
	}
	space_announce(space);
	FOR_EACH_THREAD (thread, space) {
		equip(thread);
	}
	if (space_is_traced(space))
		space->engine->arm(space);
}

// Operands relative to FS are left uncounted until some thread's storage is found in the heap.
static void check_thread_locals(struct thread *thread, const struct thread *creator)
{
	struct space *space = thread->space;
	if (!space->agent->counts_accesses || space->agent->counts_thread_locals ||
	    !lies_in_watched_block(creator, thread->regs.fs_base))
		return;
	space->agent->counts_thread_locals = true;
	regions_drop_all(space);
	space_request(space, JOB_REENTER);
}

// A new thread or process begins where its creator is, which the creator's area describes.
static void leave_like(struct thread *thread, const struct thread *creator)
{
	thread->area = creator->area;
	thread_leave_for_good(thread);
}

void install_in_thread(struct thread *thread, struct thread *creator)
{
	leave_like(thread, creator);
	thread->area = NO_ID;
	if (thread->regs.rsp != creator->regs.rsp)
		thread->stack_top = thread->regs.rsp;
	equip(thread);
	if (thread->area == NO_ID || creator->area == NO_ID)
		return;
	if (thread->regs.fs_base == creator->regs.fs_base)
		agent_share_fs(thread, creator);
	check_thread_locals(thread, creator);
}

void install_in_child(struct thread *thread, const struct thread *parent)
{
	struct space *space = thread->space;
	thread->stack_top = parent->stack_top;
	space->passed_over = parent->space->passed_over;
	if (space->passed_over && !space->unwanted) {
		space_open(space); // Restarting an interrupted system call reads its timeout.
		return;
	}
	if (!space_is_traced(parent->space)) {
		space->origin = ORIGIN_ATTACH;
		space_request(space, JOB_INSTALL);
		return;
	}
	// An agent that is not adopted lets its process run on by itself.
	if (!space_open(space)) {
		install_decline(space, undumpable);
		return;
	}
	space->engine = parent->space->engine;
	space->vetted_filters = parent->space->vetted_filters;
	space->hides_rseq = parent->space->hides_rseq;
	space->channel_file = channel_file_ref(parent->space->channel_file);
	if (parent->space->agent)
		share_allocator_code(parent->space);
	space->engine->inherit(space, parent->space);
	leave_like(thread, parent);
	if (space->unwanted || parent->space->gave_up) {
		space_request(space, JOB_DETACH);
		return;
	}
	snapshot_note_start(space);
	space_announce(space);
	if (space->agent)
		agent_adopt(space);
	equip(thread);
	g_array_append_vals(thread->suspensions, parent->suspensions->data,
			    parent->suspensions->len);
	if (parent->recorder)
		thread_write_calls(thread, &parent->recorder->recorder.stack);
	if (parent->space->jobs & (JOB_PATCH | JOB_GROW_CACHE))
		space_request(space, parent->space->jobs & (JOB_PATCH | JOB_GROW_CACHE));
}
