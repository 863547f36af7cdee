// Turns readings of the time-stamp counter into nanoseconds since the trace began.
//
// The rate comes from the start and the latest calibration. Every reading that is converted lies
// between the two, so no rate needs to be known beforehand.
#pragma once

#include <stdint.h>
#include <time.h>

#include "tracer/protocol/channel.h"

enum { NANOSECONDS_PER_SECOND = 1000000000, CLOCK_RATE_BITS = 32 };

struct tick_clock {
	uint64_t first_ticks;
	uint64_t first_nanoseconds;
	uint64_t latest_ticks;
	uint64_t rate; // Nanoseconds per tick, with CLOCK_RATE_BITS of fraction.
};

static inline uint64_t read_clock(clockid_t which)
{
	struct timespec now;
	clock_gettime(which, &now);
	return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + now.tv_nsec;
}

static inline struct tick_clock clock_start(void)
{
	return (struct tick_clock){ .first_nanoseconds = read_clock(CLOCK_MONOTONIC),
				    .first_ticks = ordered_ticks() };
}

// Returns the present in ticks.
static inline uint64_t clock_calibrate(struct tick_clock *clock)
{
	unsigned __int128 elapsed = read_clock(CLOCK_MONOTONIC) - clock->first_nanoseconds;
	uint64_t ticks = ordered_ticks();
	clock->rate = (elapsed << CLOCK_RATE_BITS) / (ticks - clock->first_ticks + 1);
	clock->latest_ticks = ticks;
	return ticks;
}

static inline uint64_t clock_time(const struct tick_clock *clock, uint64_t ticks)
{
	uint64_t elapsed = ticks > clock->first_ticks ? ticks - clock->first_ticks : 0;
	return (unsigned __int128)elapsed * clock->rate >> CLOCK_RATE_BITS;
}
