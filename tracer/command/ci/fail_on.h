// --fail-on: the conditions on which a run fails a CI job.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/profile/profile.h"

enum failure {
	FAIL_ON_LEAK,
	FAIL_ON_NEW_LEAK,
	FAIL_ON_MISUSE,
	FAIL_ON_GROWTH,
	FAIL_ON_PEAK,
	FAILURE_COUNT,
};

struct fail_on {
	bool chosen[FAILURE_COUNT];
	uint64_t peak_limit;
	bool quiet; // Only what cannot be judged is given a reason.
};

// Returns the name that the option takes.
const char *failure_name(enum failure failure);

// These rise in precedence: a fault that was seen counts for more than one that may hide.
enum judgement { JUDGED_CLEAN, JUDGED_UNKNOWN, JUDGED_FAILED };

// Judges a finished run. `difference` is its difference from the base, and is needed only for
// FAIL_ON_NEW_LEAK. Appends a line to `reasons` for each condition that does not pass.
enum judgement fail_on_judge(const struct fail_on *fail_on, const struct profile *run,
			     const struct profile *difference, GString *reasons);
