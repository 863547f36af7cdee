// Which parts of thread stacks are dead, so that a pointer left there does not hide a leak.
#pragma once

#include <glib.h>

#include "tracer/command/leaks/target.h"

// A stack that the program supplied to a thread, and has got back. It is a root like any other
// memory of the program's, but its pointers to that thread's blocks are taken to be left over.
struct returned_stack {
	struct range memory;
	uint32_t thread;
};

struct stack_survey {
	// Normal sets of ranges. Where a stack's bounds are in doubt, all of it stays live.
	GArray *dead;
	GArray *whole; // The stacks of the running threads, as far as they are known.
	GArray *returned; // Of struct returned_stack.
};

struct stack_survey survey_stacks(const struct target *target);
void stack_survey_clear(struct stack_survey *survey);

// Returns the stack of a running thread that holds `address`. Empty if that is not the thread's own
// stack.
struct range thread_stack(const struct target *target, const struct thread_snapshot *thread,
			  uint64_t address);
