// Unblocks SIGTRAP while a thread runs, and makes the program's own uses of it work as untraced.
#include "tracer/supervisor/breakpoints/trap_mask.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

struct kernel_sigaction {
	uint64_t handler;
	uint64_t flags;
	uint64_t restorer;
	uint64_t mask;
};

#define IGNORE ((uintptr_t)SIG_IGN)

void trap_mask_read_action(struct space *space)
{
	space->ignores_sigtrap = proc_has_signal(space_live_tid(space), "SigIgn", SIGTRAP);
}

void trap_mask_restore_action(struct thread *worker)
{
	struct space *space = worker->space;
	if (!space->ignores_sigtrap || proc_has_signal(worker->tid, "SigIgn", SIGTRAP))
		return;
	uint64_t action = worker->regs.rsp - RED_ZONE - sizeof(struct kernel_sigaction);
	INJECTION(injection, worker);
	if (space_poke(space, action, struct kernel_sigaction, .handler = IGNORE))
		inject(&injection, SYS_rt_sigaction, SIGTRAP, action, 0, sizeof(uint64_t));
}

// On the way out of sigsuspend and its like, setting the mask would lose their temporary one. The
// call is then restarted or a handler runs, and both stop the thread again.
void trap_mask_lift(struct thread *thread)
{
	if (thread->trap_mask.lifted || restart_is_pending(thread))
		return;
	uint64_t mask = thread_mask(thread);
	thread->trap_mask.lifted = mask & signal_bit(SIGTRAP);
	if (thread->trap_mask.lifted)
		thread_set_mask(thread, mask & ~signal_bit(SIGTRAP));
}

void trap_mask_impose(struct thread *thread)
{
	struct trap_mask *state = &thread->trap_mask;
	trap_mask_send_owed(thread);
	if (state->lifted)
		thread_set_mask(thread, thread_mask(thread) | signal_bit(SIGTRAP));
	state->lifted = false;
	if (state->is_holding)
		tgkill(thread->tgid, thread->tid, SIGTRAP);
	state->is_holding = false;
}

// A SIGTRAP that arrives just as its receiver hits a trap merges with the trap's own, and one of
// the two is lost. So the call sends nothing, and we send the signal while the receiver is stopped.
static void follow_sending(struct thread *sender, bool at_entry)
{
	struct thread *receiver = thread_find(sender->space->supervisor, (pid_t)sender->regs.rsi);
	bool is_other = receiver && receiver != sender && receiver->space == sender->space;
	if (at_entry ? !is_other || (int)sender->regs.rdx != SIGTRAP
		     : !sender->trap_mask.is_sending)
		return;
	sender->trap_mask.is_sending = at_entry;
	sender->regs.rdx ^= SIGTRAP;
	sender->regs_changed = true;
	if (!at_entry && is_other && !sender->regs.rax) {
		receiver->trap_mask.is_owed = true;
		thread_interrupt(receiver);
	}
}

void trap_mask_send_owed(struct thread *thread)
{
	struct trap_mask *state = &thread->trap_mask;
	if (!state->is_owed || proc_has_signal(thread->tid, "SigPnd", SIGTRAP))
		return;
	state->is_owed = false;
	state->held = (siginfo_t){
		.si_signo = SIGTRAP, .si_code = SI_TKILL, .si_pid = thread->tgid, .si_uid = getuid()
	};
	tgkill(thread->tgid, thread->tid, SIGTRAP);
}

bool trap_mask_sent(const siginfo_t *info)
{
	return info->si_code == SI_TKILL && info->si_pid == getpid();
}

void trap_mask_follow_syscall(struct thread *thread, bool at_entry)
{
	if (thread->regs.orig_rax == SYS_tgkill)
		follow_sending(thread, at_entry);
	struct space *space = thread->space;
	bool sets_action =
		thread->regs.orig_rax == SYS_rt_sigaction && (int)thread->regs.rdi == SIGTRAP;
	if (at_entry) {
		trap_mask_impose(thread);
		if (sets_action)
			thread->trap_mask.will_ignore =
				thread->regs.rsi ? space_peek(space, thread->regs.rsi) == IGNORE
						 : space->ignores_sigtrap;
		return;
	}
	trap_mask_lift(thread);
	if (!sets_action || thread->regs.rax)
		return;
	if (space->ignores_sigtrap && thread->regs.rdx)
		space_poke(space, thread->regs.rdx, uint64_t, IGNORE);
	space->ignores_sigtrap = thread->trap_mask.will_ignore;
}

bool trap_mask_holds_back(struct thread *thread, siginfo_t *info)
{
	struct trap_mask *state = &thread->trap_mask;
	// The program's own int3 is fatal whether it blocks the signal or ignores it.
	if (info->si_code > 0)
		return false;
	if (trap_mask_sent(info))
		*info = state->held;
	if (state->lifted && !state->is_holding)
		state->held = *info;
	state->is_holding |= state->lifted;
	return state->lifted || thread->space->ignores_sigtrap;
}
