// What --check-accesses needs to know of a module: its string routines, and its allocator's guards.
#pragma once

#include "tracer/supervisor/survey/survey.h"
#include "tracer/supervisor/translate/check_probe.h"

// All addresses here, those of the guard too, are offsets in the module.
struct guarded_function {
	uint64_t offset;
	struct call_guard guard;
	bool needs_hook; // It has none in the other modes.
	// It takes the caller's word for the size of a block, which padding makes wrong.
	bool is_sized_free;
};

struct check_survey {
	struct code_checks code;
	GArray *functions; // Of struct guarded_function.
	const char *obstacle; // Why its allocator's blocks cannot be checked, or NULL.
};

struct check_survey *survey_for_checks(struct module *module, const struct survey *survey,
				       struct decoder *decoder);
