// Takes a thread to a safepoint, keeps its signals meanwhile, and notices if it is stuck.
#include "tracer/supervisor/control/safepoint.h"

#include <unistd.h>

#include "tracer/base/procfs.h"
#include "tracer/protocol/channel_file.h"
#include "tracer/supervisor/control/position.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"

// Patience is counted in checks that the thread has answered, so time in which either side could
// not run is not held against it.
enum { CHECK_INTERVAL = 100000, MAX_CHECKS = 100 };

// A held signal can be delivered only in place of another. Should the supervisor die, a stray
// SIGURG does no harm: it is ignored by default, and its handlers must expect spurious ones.
enum { PLACEHOLDER = SIGURG };
enum { FIRST_QUEUED_SIGNAL = 32 };

static void plan_check(struct thread *thread)
{
	thread->seeking.next_check = g_get_monotonic_time() + CHECK_INTERVAL;
	wake_at(thread->space->supervisor, thread->seeking.next_check);
}

// Most signals wait in the kernel's queue, where the supervisor's death cannot lose them. But a
// real-time signal would lose its turn there, a stop or a SIGCONT would cancel a later one of the
// opposite kind, and the agent's faults must not be blocked.
static bool must_be_held(const siginfo_t *signal)
{
	return signal->si_signo >= FIRST_QUEUED_SIGNAL
		       ? signal->si_code != SI_TIMER
		       : signal_bit(signal->si_signo) &
				 (STOP_SIGNALS | signal_bit(SIGCONT) | MEMORY_FAULTS);
}

struct resumption safepoint_seek(struct thread *thread, const siginfo_t *signal)
{
	bool holds = signal && must_be_held(signal);
	thread->state = THREAD_SEEKING;
	thread->seeking = (struct seeking){ .held = holds ? *signal : (siginfo_t){ 0 } };
	thread->own_mask = thread_mask(thread);
	thread_flush_registers(thread);
	area_set(thread, stop, true);
	space_write(thread->space, THREAD_ADDRESS(thread, held_signal), &thread->seeking.held,
		    sizeof(thread->seeking.held));
	// No mask blocks SIGKILL, so that bit tells an empty one from none.
	area_set(thread, owed_mask, thread->own_mask | signal_bit(SIGKILL));
	thread_set_mask(thread, ~MEMORY_FAULTS);
	plan_check(thread);
	return run_with(signal && !holds ? signal->si_signo : 0);
}

static void end_seeking(struct thread *thread)
{
	thread->state = THREAD_RUNNING;
	thread_set_mask(thread, thread->own_mask);
}

void safepoint_cancel(struct thread *thread)
{
	end_seeking(thread);
	area_set(thread, owed_mask, 0);
	if (thread->seeking.held.si_signo)
		tgkill(thread->tgid, thread->tid, thread->seeking.held.si_signo);
}

// A ring that claims to hold more than it can has been overwritten, and will never empty.
static bool has_full_ring(const struct thread *thread)
{
	const struct channel_lease *channel = thread->channel;
	if (!channel)
		return false;
	uint64_t used = load_acquire(&channel->shared->head) - load_acquire(&channel->shared->tail);
	return used > channel->words / 2 && used <= channel->words;
}

// Any thread may hold the agent's lock while it waits for room in its ring, or for a SIGCONT.
static bool has_reason_to_wait(const struct space *space)
{
	FOR_EACH_THREAD (thread, space) {
		if ((thread->group_stopped && !space->freezing) || has_full_ring(thread))
			return true;
	}
	return false;
}

// A thread never reaches its safepoint if, say, the program has overwritten the agent's lock.
static bool is_stuck(struct thread *thread)
{
	struct seeking *seeking = &thread->seeking;
	if (g_get_monotonic_time() >= seeking->next_check) {
		seeking->checks = has_reason_to_wait(thread->space) ? 0 : seeking->checks + 1;
		plan_check(thread);
	}
	return seeking->checks >= MAX_CHECKS || thread->space->has_lost_threads;
}

void safepoint_follow(struct thread *thread, bool at_event_stop)
{
	struct seeking *seeking = &thread->seeking;
	bool at_safepoint = thread_is_at_safepoint(thread);
	if (at_safepoint && seeking->held.si_signo) {
		if (!seeking->placeholder_sent) {
			thread_set_mask(thread, ~(MEMORY_FAULTS | signal_bit(PLACEHOLDER)));
			seeking->placeholder_sent = !tgkill(thread->tgid, thread->tid, PLACEHOLDER);
		}
	} else if (!at_safepoint && !is_stuck(thread)) {
		return;
	} else if (!at_event_stop) {
		thread_interrupt(thread);
	} else if (at_safepoint) {
		end_seeking(thread);
		thread_leave_for_good(thread);
	} else {
		safepoint_cancel(thread);
		thread_lose(thread,
			    "a thread was stuck in the agent, whose memory it may have damaged");
	}
}

bool safepoint_on_signal(struct thread *thread, siginfo_t *signal)
{
	if (signal->si_signo != PLACEHOLDER || !thread->seeking.placeholder_sent) {
		thread_set_mask(thread, thread_mask(thread) | signal_bit(signal->si_signo));
		return false;
	}
	// The placeholder may have merged with a signal of the program's own. From another pid
	// namespace, we have no id.
	if (signal->si_code != SI_TKILL || (signal->si_pid && signal->si_pid != getpid()))
		tgkill(thread->tgid, thread->tid, PLACEHOLDER);
	*signal = thread->seeking.held;
	end_seeking(thread);
	thread_leave_for_good(thread);
	return true;
}

void safepoint_check_deadline(struct thread *thread, int64_t now)
{
	if (thread->state != THREAD_SEEKING)
		return;
	int64_t next = thread->seeking.next_check;
	if (now >= next)
		thread_interrupt(thread);
	wake_at(thread->space->supervisor, now < next ? next : now + CHECK_INTERVAL);
}
