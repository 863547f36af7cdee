// The verdict on a process or on a run. Nothing else may give an all-clear.
#pragma once

#include "tracer/command/findings/findings.h"

struct report_verdict {
	enum tone tone;
	char *text; // The word on leaks and the sections' alarms, as safe text.
	struct quantity brief; // For a column of lost bytes: "64 B", "unknown" or "-".
};

// Release the result's `text` with g_free().
struct report_verdict judge_process(const struct profile *profile,
				    const struct profile_process *process);
struct report_verdict judge_run(const struct profile *profile);

// How urgently a process needs a look.
enum process_urgency {
	URGENCY_NONE,
	URGENCY_DOUBT, // It has possible leaks or a warning.
	URGENCY_SYSTEM_LEAK, // It leaked, and its program came with the system.
	URGENCY_OWN_LEAK,
	URGENCY_FAULT, // It raised an alarm.
};

enum process_urgency process_urgency(const struct profile *profile,
				     const struct profile_process *process);

// Orders what leaked: the certainly lost before the possibly lost. It is 0 if nothing did.
uint64_t leaks_weight(const struct leaks *leaks);
// Returns "64 B lost in 1 block, ...", for the kinds of leak that there are, for g_free().
char *leaks_describe(const struct profile *profile, const struct leaks *leaks);
enum tone leaks_tone(const struct leaks *leaks);
