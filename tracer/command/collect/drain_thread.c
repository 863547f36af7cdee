// Runs the standby thread.
#include "tracer/command/collect/drain_thread.h"

// The fastest program fills its ring in about twice this many microseconds.
enum { INTERVAL = 300 };

static void *stand_by(void *argument)
{
	struct standby *standby = argument;
	g_mutex_lock(&standby->mutex);
	while (!standby->is_ending) {
		if (standby->is_on_duty) {
			standby->work(standby->context);
			g_cond_wait_until(&standby->changed, &standby->mutex,
					  g_get_monotonic_time() + INTERVAL);
		} else {
			g_cond_wait(&standby->changed, &standby->mutex);
		}
	}
	g_mutex_unlock(&standby->mutex);
	return NULL;
}

static void set_flag(struct standby *standby, bool *flag, bool value)
{
	g_mutex_lock(&standby->mutex);
	*flag = value;
	g_cond_signal(&standby->changed);
	g_mutex_unlock(&standby->mutex);
}

void standby_init(struct standby *standby, standby_work *work, void *context)
{
	*standby = (struct standby){ work, .context = context };
	g_mutex_init(&standby->mutex);
	g_cond_init(&standby->changed);
}

void standby_clear(struct standby *standby)
{
	set_flag(standby, &standby->is_ending, true);
	g_clear_pointer(&standby->thread, g_thread_join);
	g_mutex_clear(&standby->mutex);
	g_cond_clear(&standby->changed);
}

// Without a thread, the processes only wait longer.
void standby_begin(struct standby *standby)
{
	set_flag(standby, &standby->is_on_duty, true);
	if (!standby->thread)
		standby->thread = g_thread_try_new("standby", stand_by, standby, NULL);
}

void standby_end(struct standby *standby)
{
	set_flag(standby, &standby->is_on_duty, false);
}
