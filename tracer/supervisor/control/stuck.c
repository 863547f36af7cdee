#include "tracer/supervisor/control/stuck.h"

#include "tracer/protocol/pool.h"
#include "tracer/supervisor/process/thread.h"

enum { LOOK_INTERVAL = 100000, MAX_LOOKS = 100 };

static void plan_look(struct thread *thread)
{
	thread->next_look = g_get_monotonic_time() + LOOK_INTERVAL;
	wake_at(thread->space->supervisor, thread->next_look);
}

void stuck_start_watching(struct thread *thread)
{
	thread->looks = 0;
	plan_look(thread);
}

void stuck_check_deadline(struct thread *thread, int64_t now)
{
	if (!thread->steering)
		return;
	if (now >= thread->next_look)
		thread_interrupt(thread);
	wake_at(thread->space->supervisor,
		now < thread->next_look ? thread->next_look : now + LOOK_INTERVAL);
}

// Any thread may hold the agent's lock while it waits for room in its ring, or for a SIGCONT.
static bool has_reason_to_wait(const struct space *space)
{
	FOR_EACH_THREAD(thread, space)
	{
		const struct channel *ring = thread->channel ? thread->channel->shared : NULL;
		if ((thread->group_stopped && !space->freezing) ||
		    (ring && load_acquire(&ring->head) - load_acquire(&ring->tail) >
				     thread->channel->words / 2))
			return true;
	}
	return false;
}

bool thread_is_stuck(struct thread *thread)
{
	if (g_get_monotonic_time() >= thread->next_look) {
		thread->looks = has_reason_to_wait(thread->space) ? 0 : thread->looks + 1;
		plan_look(thread);
	}
	return thread->looks >= MAX_LOOKS || thread->space->agent_is_stuck;
}
