#include "tracer/supervisor/control/storm.h"

#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/thread.h"

enum { RESPITE = 300 };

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

bool storm_defers(struct thread *thread, const siginfo_t *info)
{
	uint64_t registers[GPR_COUNT], position = thread->regs.rip;
	thread_registers(thread, registers);
	for (enum gpr reg = 0; reg < GPR_COUNT; reg++)
		position = stack_hash_step(position, registers[reg]);
	bool is_stuck =
		position == thread->storm.position && !is_in_syscall(thread) && can_wait(info);
	thread->storm.position = is_stuck ? 0 : position;
	if (!is_stuck)
		return false;
	thread->storm.signal = info->si_signo;
	thread->storm.until = g_get_monotonic_time() + RESPITE;
	thread_set_mask(thread, thread_mask(thread) | signal_bit(info->si_signo));
	wake_at(thread->space->supervisor, thread->storm.until);
	return true;
}

void storm_relent(struct thread *thread, bool now)
{
	if (!thread->storm.signal || (!now && g_get_monotonic_time() < thread->storm.until))
		return;
	thread_set_mask(thread, thread_mask(thread) & ~signal_bit(thread->storm.signal));
	thread->storm.signal = 0;
}

void storm_check_deadline(struct thread *thread, int64_t now)
{
	if (thread->storm.signal && now >= thread->storm.until)
		thread_interrupt(thread);
	if (thread->storm.signal)
		wake_at(thread->space->supervisor, MAX(thread->storm.until, now + RESPITE));
}
