// Measures how long the supervisor waits for a processor.
#include "tracer/supervisor/process/crowding.h"

#include <glib.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "tracer/base/procfs.h"

enum { TRIAL = 10000, LONGEST_REST = 40000 };

// The second field of schedstat, which is in nanoseconds.
static int64_t time_waited(void)
{
	g_autofree char *text = proc_read(getpid(), "schedstat", NULL);
	const char *field = strchr(text, ' ');
	return field ? g_ascii_strtoll(field, NULL, 10) / 1000 : 0;
}

static bool has_one_processor(void)
{
	cpu_set_t processors;
	return sched_getaffinity(0, sizeof(processors), &processors) == 0 &&
	       CPU_COUNT(&processors) == 1;
}

struct crowding crowding_start(void)
{
	return has_one_processor() ? (struct crowding){ .is_crowded = true, .next_look = INT64_MAX }
				   : (struct crowding){ 0 };
}

// Only polling shows whether there is room for it, so each rest ends in a trial.
void crowding_update(struct crowding *crowding, int64_t now)
{
	if (now < crowding->next_look)
		return;
	int64_t waited = time_waited();
	bool failed =
		!crowding->is_crowded && 3 * (waited - crowding->waited) > now - crowding->since;
	if (!crowding->is_crowded)
		crowding->rest = failed ? CLAMP(2 * crowding->rest, TRIAL, LONGEST_REST) : 0;
	crowding->is_crowded = failed;
	crowding->since = now;
	crowding->waited = waited;
	crowding->next_look = now + (failed ? crowding->rest : TRIAL);
}
