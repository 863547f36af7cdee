// What to trace and how, as the supervisor needs it, and the statuses with which it can fail.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

enum { EXIT_TRACER_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct custom_allocator {
	enum allocator_kind kind;
	char *name;
};

struct tracing_options {
	char **command; // NULL unless launching.
	pid_t attach; // 0 unless attaching.
	enum trace_mode mode;
	uint64_t duration; // Nanoseconds, or 0.
	uint64_t interval; // Nanoseconds, or 0.
	GPtrArray *watch_patterns; // Of char *.
	// Of globs, as char *. If there are none, all programs are traced.
	GPtrArray *only_programs;
	uint64_t min_size;
	GArray *allocators; // Of struct custom_allocator.
	uint32_t depth;
	bool counts_fields; // --layout
	bool follow;
	bool force;
	bool skips_leak_check;
	bool streaming; // Events are written as they come: keep counters and thread names fresh.
};
