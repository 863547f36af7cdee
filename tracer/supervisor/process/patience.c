// Tells a command that works from one that waits, by its processor time and its threads' states.
#include "tracer/supervisor/process/patience.h"

#include <glib.h>
#include <time.h>

#include "tracer/base/procfs.h"

enum { SHORTEST_LOOK_INTERVAL = 10000 };

static int64_t processor_time(pid_t pid)
{
	clockid_t clock;
	struct timespec time = { 0 };
	if (clock_getcpuclockid(pid, &clock) == 0)
		clock_gettime(clock, &time);
	return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static bool has_runnable_thread(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
	for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
		pid_t tid = (pid_t)g_ascii_strtoll(name, NULL, 10);
		g_autofree char *status = proc_read(tid, "status", NULL);
		if (status_state(status) == 'R')
			return true;
	}
	return false;
}

bool patience_is_over(struct patience *patience, pid_t command, uint64_t turns)
{
	int64_t now = g_get_monotonic_time(), elapsed = now - patience->looked_at;
	if (elapsed < SHORTEST_LOOK_INTERVAL)
		return false;
	struct patience before = *patience;
	*patience = (struct patience){ turns, now, processor_time(command), 0 };
	if (turns != before.turns)
		return false;
	patience->waited = before.waited;
	if (has_runnable_thread(command))
		return false;
	// Nothing was held for most of a long gap between looks.
	int64_t idle = elapsed - (patience->processor_time - before.processor_time);
	patience->waited += CLAMP(idle, 0, 3 * PATIENCE_LOOK_INTERVAL / 2);
	return patience->waited >= PATIENCE_LIMIT;
}
