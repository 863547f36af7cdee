// Finds a shadow stack that is on, and locks one that is off.
#include "tracer/supervisor/process/shadow_stack.h"

#include <sys/syscall.h>

#include "tracer/base/error.h"
#include "tracer/base/procfs.h"
#include "tracer/supervisor/process/inject.h"
#include "tracer/supervisor/process/space.h"
#include "tracer/supervisor/process/thread.h"

// These come from asm/prctl.h of Linux 6.6.
enum { SHSTK_LOCK = 0x5003, FEATURE_SHSTK = 1 };

enum shadow_stack shadow_stack_of(const char *status)
{
	const char *features = status_line(status, "x86_Thread_features");
	if (!features)
		return SHADOW_STACK_UNSUPPORTED;
	return g_str_has_prefix(features, "shstk") ? SHADOW_STACK_ON : SHADOW_STACK_OFF;
}

// glibc turns it on only if GLIBC_TUNABLES says so.
static bool asks_for_shadow_stack(pid_t pid)
{
	size_t size = 0;
	g_autofree char *environment = proc_read(pid, "environ", &size);
	for (const char *entry = environment; entry < environment + size;
	     entry += strlen(entry) + 1) {
		if (g_str_has_prefix(entry, "GLIBC_TUNABLES="))
			return strstr(entry, "=SHSTK") || strstr(entry, ",SHSTK");
	}
	return false;
}

bool shadow_stack_rule_out(struct thread *worker, GError **error)
{
	struct space *space = worker->space;
	FOR_EACH_THREAD (thread, space) {
		enum shadow_stack state = shadow_stack_of(thread_status(thread));
		if (state == SHADOW_STACK_UNSUPPORTED && thread == worker)
			return true;
		if (state == SHADOW_STACK_ON)
			return fail(error, "it runs with a CET shadow stack, which tracing would "
					   "violate; start it without one, or under ptrace-mtrace");
	}
	if (space->origin != ORIGIN_EXEC)
		return true;
	// Any x86-64 program makes this call as it starts, so no filter of use forbids it.
	INJECTION(injection, worker);
	injection.trusts_filter = true;
	if (!inject(&injection, SYS_arch_prctl, SHSTK_LOCK, FEATURE_SHSTK) &&
	    asks_for_shadow_stack(worker->tid))
		space_note(
			space, false,
			"It asked for a CET shadow stack, and ran without one so that it could be "
			"traced.");
	return true;
}
