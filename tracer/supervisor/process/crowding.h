// Tells when the supervisor and the agent should sleep rather than poll for each other.
//
// With a processor each, polling is several times faster. Without, it uses up the poller's share,
// and both then wait for whole time slices.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Times are in microseconds.
struct crowding {
	bool is_crowded;
	bool shares_processor; // With the thread that was last answered.
	int64_t since;
	int64_t next_look;
	int64_t waited; // For a processor, from our start until `since`.
	int64_t rest; // How long we last went without polling.
};

struct crowding crowding_start(void);
// Call while there is work.
void crowding_update(struct crowding *crowding, int64_t now);

static inline bool crowding_allows_polling(const struct crowding *crowding)
{
	return !crowding->is_crowded && !crowding->shares_processor;
}
