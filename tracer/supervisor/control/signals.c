// Decides what each signal is: ours, a fault of the agent's, or the program's to be given.
#include "tracer/supervisor/control/signals.h"

#include <sys/ptrace.h>
#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/supervisor/breakpoints/breakpoints.h"
#include "tracer/supervisor/control/crash.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/control/program.h"
#include "tracer/supervisor/control/restart.h"
#include "tracer/supervisor/control/safepoint.h"
#include "tracer/supervisor/control/signal_flood.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

enum { ALIGNMENT_CHECK_FLAG = 1 << 18 };

static bool is_fault(const siginfo_t *info)
{
	return info->si_code > 0 && signal_bit(info->si_signo) & MEMORY_FAULTS;
}

// Faults of an instruction, and seccomp's SIGSYS, carry a pc in the same field.
static bool names_pc(const siginfo_t *info)
{
	return info->si_code > 0 && (info->si_signo == SIGILL || info->si_signo == SIGFPE ||
				     info->si_signo == SIGTRAP || info->si_signo == SIGSYS);
}

static bool is_caused_here(const siginfo_t *info)
{
	return is_fault(info) || names_pc(info);
}

static bool is_misaligned(const siginfo_t *info)
{
	return info->si_signo == SIGBUS && info->si_code == BUS_ADRALN;
}

// The agent loads from addresses that may be bad. The program may also have forbidden rdtsc, or
// turned on alignment checks, which no allocator can live with either.
static bool repair_agent_fault(struct thread *thread, const siginfo_t *info)
{
	if (is_misaligned(info)) {
		thread->regs.eflags &= ~(uint64_t)ALIGNMENT_CHECK_FLAG;
		thread->regs_changed = true;
		return true;
	}
	const struct cache *cache = thread->space->agent->cache;
	uint64_t pc = thread->regs.rip;
	struct insn insn;
	if (!decode(thread->space->supervisor->decoder, cache->memory + (pc - cache->out.base),
		    INSN_MAX_LENGTH, pc, &insn))
		return false;
	if (insn.special == SPECIAL_LOAD) {
		*thread_register(thread, insn.reg) = 0;
	} else if (insn.special == SPECIAL_READ_TSC) {
		uint64_t ticks = ordered_ticks();
		thread->regs.rax = (uint32_t)ticks;
		thread->regs.rdx = ticks >> 32;
	} else {
		return false;
	}
	thread_set_pc(thread, insn_end(&insn));
	return true;
}

static struct resumption deliver(struct thread *thread, siginfo_t *info)
{
	const struct space *space = thread->space;
	if (names_pc(info) && info->si_addr &&
	    (space->engine->plants_traps ||
	     (space->agent && cache_holds(space->agent->cache, (uintptr_t)info->si_addr))))
		memcpy(&info->si_addr, &thread->regs.rip, sizeof(info->si_addr));
	ptrace(PTRACE_SETSIGINFO, thread->tid, 0, info);
	if (flood_defers(thread, info))
		return run_with(info->si_signo);
	space->engine->before_kernel(thread);
	crash_note_signal(thread, info);
	thread->needs &= ~NEEDS_STEP;
	// In its own code, with nothing of ours in force, the thread needs no further stop.
	if (!space->engine->plants_traps && context_of(thread->tagged_pc) == CONTEXT_NATIVE)
		thread_enter(thread);
	else
		thread->stack_at_signal = thread->regs.rsp;
	return run_with(info->si_signo);
}

struct resumption step_original(struct thread *thread)
{
	thread->needs &= ~NEEDS_STEP;
	thread->state = THREAD_STEPPING;
	struct insn insn;
	// Code that cannot even be read is the kernel's.
	thread->step_is_uncounted =
		thread->space->agent->counts_accesses &&
		space_read(thread->space, thread->regs.rip, &(uint8_t){ 0 }, 1) &&
		(!decode_original(thread->space, thread->regs.rip, &insn) || insn.memory_count);
	thread->own_mask = thread_mask(thread);
	thread_set_mask(thread, thread->own_mask & ~signal_bit(SIGTRAP));
	return RUN;
}

// Returns true if the signal was the step's own.
static bool end_step(struct thread *thread, const siginfo_t *info)
{
	thread->state = THREAD_OUTSIDE;
	thread_set_mask(thread, thread->own_mask);
	if (info->si_signo != SIGTRAP ||
	    (info->si_code != TRAP_TRACE && info->si_code != TRAP_BRKPT))
		return false;
	if (thread->regs.cs != USER_CODE_SEGMENT)
		space_give_up(thread->space, "it switched to 32-bit code");
	else if (thread->step_is_uncounted)
		space_note(thread->space, false,
			   "Some instructions could not be translated. They ran in place, and "
			   "their accesses are not counted.");
	return true;
}

// A fault in the agent that is no bad load means that the program has overwritten or unmapped it.
static void on_agent_fault(struct thread *thread, const siginfo_t *info)
{
	if (repair_agent_fault(thread, info))
		return;
	if (thread->state == THREAD_SEEKING)
		safepoint_cancel(thread);
	thread_leave_for_good(thread);
	space_give_up(thread->space, "it damaged the agent's memory");
}

static bool is_in_copy(const struct thread *thread)
{
	return thread->area != NO_ID && cache_holds(thread->space->agent->cache, thread->regs.rip);
}

// The program has set the trap flag in our copy. It goes on in place, where the steps are its own.
static bool is_first_own_step(const struct thread *thread, const siginfo_t *info)
{
	return info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE &&
	       thread->regs.eflags & TRAP_FLAG && is_in_copy(thread);
}

// The program has turned alignment checks on, and the load may be one of ours.
static bool is_misaligned_in_copy(const struct thread *thread, const siginfo_t *info)
{
	return is_misaligned(info) && is_in_copy(thread);
}

// Such a signal needs no rebuilt state, and must not be held: a SIGCONT could overtake it.
static bool only_stops(const struct thread *thread, int signal)
{
	return signal_bit(signal) & STOP_SIGNALS && !proc_has_signal(thread->tid, "SigCgt", signal);
}

static struct resumption on_program_signal(struct thread *thread, siginfo_t *info)
{
	if (thread->state == THREAD_SEEKING && is_fault(info))
		safepoint_cancel(thread);
	if (thread->state == THREAD_SEEKING)
		return safepoint_on_signal(thread, info) ? deliver(thread, info)
							 : run_with(info->si_signo);
	bool is_misaligned_here = is_misaligned_in_copy(thread, info);
	bool is_own_step = is_first_own_step(thread, info);
	if (!(is_caused_here(info) ? thread_leave_here(thread) : thread_leave(thread)))
		return only_stops(thread, info->si_signo) ? run_with(info->si_signo)
							  : safepoint_seek(thread, info);
	if (is_misaligned_here)
		return step_original(thread);
	return is_own_step ? RUN : deliver(thread, info);
}

struct resumption on_signal(struct thread *thread, int signal)
{
	struct space *space = thread->space;
	siginfo_t info;
	if (ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) != 0)
		return run_with(signal);
	thread->expects_trap = false;
	if (thread->state == THREAD_STEPPING && end_step(thread, &info))
		return RUN;
	if (space->engine->takes_signal(thread, &info))
		return RUN;
	flood_relent(thread, true);
	program_saw_signal(space->supervisor->program, thread, signal);
	restart_if_interrupted(thread);
	if (!is_fault(&info) || !thread_is_in_agent(thread) || thread_is_outside(thread))
		return on_program_signal(thread, &info);
	on_agent_fault(thread, &info);
	return RUN;
}
