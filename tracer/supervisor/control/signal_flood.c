// Holds a signal off for a moment when it finds its thread where many before it did.
#include "tracer/supervisor/control/signal_flood.h"

#include "tracer/base/procfs.h"
#include "tracer/supervisor/control/mask_keeper.h"
#include "tracer/supervisor/process/thread.h"

enum { RESPITE = 300 };
// On a busy machine an ordinary timer often finds no progress a few times running. The mask is left
// alone then, since a changed one shows for a moment if the supervisor is killed.
enum { MAX_REPEATS = 63 };

static bool is_from_timer(const siginfo_t *info)
{
	int signal = info->si_signo;
	return info->si_code == SI_TIMER || signal == SIGALRM || signal == SIGVTALRM ||
	       signal == SIGPROF;
}

// Other real-time signals must keep their order, and faults cannot wait. A stop or a SIGCONT that
// went back into the queue would cancel a later one of the opposite kind.
static bool can_wait(const siginfo_t *info)
{
	uint64_t urgent = STOP_SIGNALS | signal_bit(SIGCONT) | signal_bit(SIGTRAP);
	return is_from_timer(info) || (info->si_code <= 0 && info->si_signo <= SIGSYS &&
				       !(signal_bit(info->si_signo) & urgent));
}

// The progress that a respite allows does not end the flood.
static bool makes_no_progress(struct thread *thread)
{
	uint64_t registers[GPR_COUNT], position = thread->regs.rip;
	thread_registers(thread, registers);
	for (enum gpr reg = 0; reg < GPR_COUNT; reg++)
		position = stack_hash_step(position, registers[reg]);
	struct signal_flood *flood = &thread->flood;
	bool is_repeat = position == flood->position;
	if (is_repeat && flood->repeats == MAX_REPEATS)
		return true;
	if (flood->position)
		flood->repeats = is_repeat ? flood->repeats + 1 : 0;
	flood->position = position;
	return false;
}

bool flood_defers(struct thread *thread, const siginfo_t *info)
{
	if (!makes_no_progress(thread) || is_in_syscall(thread) || !can_wait(info) ||
	    !mask_keeper_add(thread->tid, info->si_signo))
		return false;
	thread->flood.position = 0;
	thread->flood.signal = info->si_signo;
	thread->flood.until = g_get_monotonic_time() + RESPITE;
	thread_set_mask(thread, thread_mask(thread) | signal_bit(info->si_signo));
	wake_at(thread->space->supervisor, thread->flood.until);
	return true;
}

void flood_relent(struct thread *thread, bool now)
{
	if (!thread->flood.signal || (!now && g_get_monotonic_time() < thread->flood.until))
		return;
	thread_set_mask(thread, thread_mask(thread) & ~signal_bit(thread->flood.signal));
	mask_keeper_remove(thread->tid);
	thread->flood.signal = 0;
}

void flood_check_deadline(struct thread *thread, int64_t now)
{
	if (thread->flood.signal && now >= thread->flood.until)
		thread_interrupt(thread);
	if (thread->flood.signal)
		wake_at(thread->space->supervisor, MAX(thread->flood.until, now + RESPITE));
}
