// Tells when the supervisor and the agent should sleep rather than poll for each other.
//
// With a processor each, polling is several times faster. Without, it uses up the poller's share,
// and both then wait for whole time slices.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Times are in microseconds.
struct contention {
	bool is_contended;
	bool shares_processor; // With the thread that was last answered.
	int64_t since;
	int64_t next_look;
	int64_t waited; // For a processor, from our start until `since`.
	int64_t rest; // How long we last went without polling.
};

struct contention contention_start(void);
// Call while there is work.
void contention_update(struct contention *contention, int64_t now);

static inline bool contention_allows_polling(const struct contention *contention)
{
	return !contention->is_contended && !contention->shares_processor;
}
