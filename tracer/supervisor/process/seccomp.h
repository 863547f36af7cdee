// Finds out whether a seccomp filter lets the agent work, by trying its calls in a child of ours.
#pragma once

#include "tracer/supervisor/process/state.h"

// Judges the filters that the stopped thread has.
bool seccomp_allows_agent(struct thread *thread, GError **error);
// Judges a struct sock_fprog in the target that the thread is about to install.
bool new_filter_allows_agent(const struct thread *thread, uint64_t program);
// Reads the text of a status file. Strict mode counts as more than any number of filters.
uint64_t seccomp_filter_count(const char *status);
// As many filters as we have are taken to be ours: those of the container.
uint64_t seccomp_own_filter_count(void);
