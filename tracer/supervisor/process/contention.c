// Measures how long the supervisor waits for a processor.
#include "tracer/supervisor/process/contention.h"

#include <glib.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "tracer/base/procfs.h"

enum { TRIAL = 10000, LONGEST_REST = 40000 };

// Returns the second field of schedstat, which is in nanoseconds.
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

struct contention contention_start(void)
{
	return has_one_processor()
		       ? (struct contention){ .is_contended = true, .next_look = INT64_MAX }
		       : (struct contention){ 0 };
}

// Only polling shows whether there is room for it, so each rest ends in a trial.
void contention_update(struct contention *contention, int64_t now)
{
	if (now < contention->next_look)
		return;
	int64_t waited = time_waited();
	bool failed = !contention->is_contended &&
		      3 * (waited - contention->waited) > now - contention->since;
	if (!contention->is_contended)
		contention->rest = failed ? CLAMP(2 * contention->rest, TRIAL, LONGEST_REST) : 0;
	contention->is_contended = failed;
	contention->since = now;
	contention->waited = waited;
	contention->next_look = now + (failed ? contention->rest : TRIAL);
}
