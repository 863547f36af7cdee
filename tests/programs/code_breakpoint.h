// One hardware breakpoint, with which a traced program watches the tracer's code as it runs.
#pragma once
#include "tests/stress/stress.h"
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/ioctl.h>

static int breakpoint;
static uint64_t breakpoint_period;

static struct perf_event_attr breakpoint_at(const void *address, bool is_enabled)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_BREAKPOINT,
					 .size = sizeof(struct perf_event_attr),
					 .sample_period = breakpoint_period,
					 .disabled = !is_enabled,
					 .exclude_kernel = true,
					 .exclude_hv = true,
					 .bp_type = HW_BREAKPOINT_X,
					 .bp_addr = (uintptr_t)address,
					 .bp_len = sizeof(long) };
}

// It sends SIGIO at every `period`th hit, or never if that is 0. Reading it gives the hits so far.
static bool open_breakpoint(uint64_t period)
{
	breakpoint_period = period;
	struct perf_event_attr attributes = breakpoint_at(open_breakpoint, false);
	breakpoint = syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
	return breakpoint >= 0 && fcntl(breakpoint, F_SETOWN, getpid()) == 0 &&
	       fcntl(breakpoint, F_SETFL, O_ASYNC) == 0;
}

static void move_breakpoint(const void *address, bool is_enabled)
{
	struct perf_event_attr attributes = breakpoint_at(address, is_enabled);
	CHECK_EQ(ioctl(breakpoint, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes), 0);
}

// Returns the start of the agent's code, which the code cache follows.
static char *find_cache(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *found = NULL;
	while (!found && fgets(line, sizeof(line), maps)) {
		if (strstr(line, " r-x") && strstr(line, "memfd:ptrace-mtrace"))
			found = (char *)strtoul(line, NULL, 16);
	}
	fclose(maps);
	return found;
}
