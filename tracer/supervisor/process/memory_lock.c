// Locks the program's mappings one by one, in place of mlockall().
#include "tracer/supervisor/process/memory_lock.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tracer/base/procfs.h"
#include "tracer/base/ranges.h"
#include "tracer/supervisor/process/agent_link.h"
#include "tracer/supervisor/process/freeze.h"
#include "tracer/supervisor/process/space.h"

static GArray *program_mappings(struct space *space)
{
	space_refresh(space);
	g_autoptr(GArray) ours = agent_spans(space);
	GArray *ranges = g_array_new(false, false, sizeof(struct range));
	size_t count;
	const struct mapping *mappings = maps_mappings(space->maps, &count);
	for (size_t i = 0; i < count; i++) {
		struct range range = { mappings[i].start, mappings[i].end };
		if (!ranges_contain(ours, range.start) && range.start < USER_SPACE_END)
			g_array_append_val(ranges, range);
	}
	return ranges;
}

static bool is_within_limit(const struct thread *thread)
{
	g_autofree char *status = proc_read(thread->tid, "status", NULL);
	if (status_number(status, "CapEff", 16) >> CAP_IPC_LOCK & 1)
		return true;
	g_autoptr(GArray) ranges = program_mappings(thread->space);
	uint64_t size = 0;
	for (size_t i = 0; i < ranges->len; i++)
		size += g_array_index(ranges, struct range, i).end -
			g_array_index(ranges, struct range, i).start;
	struct rlimit limit;
	return prlimit(thread->tid, RLIMIT_MEMLOCK, NULL, &limit) != 0 || size <= limit.rlim_cur;
}

bool lock_program_memory(struct injection *injection, uint64_t flags)
{
	struct space *space = injection->thread->space;
	space->locks_memory = true;
	if (!(flags & MCL_CURRENT) || flags & ~(uint64_t)(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) ||
	    !is_within_limit(injection->thread))
		return false;
	if (!injection_allow_any_call(injection, true)) {
		space_give_up(space, "it locked its memory under a seccomp filter, which only root "
				     "can see past");
		return false;
	}
	// This comes first, so that what other threads map meanwhile is locked too.
	if (flags & MCL_FUTURE && inject(injection, SYS_mlockall, flags & ~(uint64_t)MCL_CURRENT))
		return false;
	// As in mlockall(), a mapping that cannot be filled is no error.
	g_autoptr(GArray) ranges = program_mappings(space);
	for (size_t i = 0; i < ranges->len; i++) {
		struct range range = g_array_index(ranges, struct range, i);
		inject(injection, SYS_mlock2, range.start, range.end - range.start,
		       flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
	}
	return !injection->lost;
}
