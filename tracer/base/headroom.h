// How much more memory a process can take before it meets a limit.
#pragma once

#include <stdint.h>

// Returns the least room, in bytes, that any memory cgroup around a process has left. `membership`
// is the text of its /proc/PID/cgroup, and `root` is where cgroups are mounted. The result is 0 if
// the limits cannot be seen.
uint64_t cgroup_headroom(const char *membership, const char *root);

// Does the same for the machine, from the texts of /proc/meminfo and
// /proc/sys/vm/overcommit_memory.
uint64_t machine_headroom(const char *meminfo, const char *overcommit);
