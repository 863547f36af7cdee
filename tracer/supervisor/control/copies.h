// Copy-on-write children, which hold still for a leak check while their process runs on.
//
// A copy has no exit signal, so wait() and SIGCHLD do not show it, and it keeps no
// descriptor open. It never runs the program: resumed, it can only exit. When
// the command has read it, it is killed, and the process is stopped once more to reap it.
#pragma once

#include "tracer/supervisor/process/state.h"

struct copy {
	pid_t pid;
	pid_t inner_pid; // As its parent knows it.
	pid_t parent;
	uint64_t number; // Counts those that the command was given, from 1.
	uint64_t cost; // The memory that it may come to take.
	enum { COPY_IN_USE, COPY_DYING, COPY_DEAD } state;
	int64_t deadline; // For leaving that state.
};

struct copy_files {
	pid_t pid;
	int memory;
	int pagemap;
};

// Decides, before the process is frozen, whether its next leak check may use a copy.
void copy_prepare(struct space *space);
// The process must be frozen, and `mappings` are its own. Returns false if it must hold still
// itself; otherwise the caller closes the files, and the command must send ORDER_DROP_COPY.
bool copy_make(struct space *space, const GArray *mappings, int pagemap, struct copy_files *ret);
// Kills the oldest copy that the command has not yet given up.
void copies_drop_oldest(struct supervisor *supervisor);
// Follows the copies to their deaths, and then asks for JOB_REAP.
void copies_advance(struct supervisor *supervisor);
// Makes the frozen process reap its dead copies.
void copies_reap(struct space *space);
