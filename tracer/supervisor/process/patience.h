// Measures how long an attached process has been held for a command that is not working for it: one
// that is stopped, or that waits for a server or a file system.
//
// Time in which the command runs, or only lacks a processor, does not count. So a leak check takes
// as long as it needs.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// In microseconds. With a look before it and a detach after it, the limit stays below a second.
enum { PATIENCE_LIMIT = 500000, PATIENCE_LOOK_INTERVAL = 100000 };

struct patience {
	uint64_t turns; // Of the command's loop. Each new turn starts the count afresh.
	int64_t looked_at;
	int64_t processor_time; // The command's, at that look.
	int64_t waited;
};

// Call it at least every PATIENCE_LOOK_INTERVAL while something is held.
bool patience_is_over(struct patience *patience, pid_t command, uint64_t turns);
