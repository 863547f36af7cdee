// Divides a thread's stack into frames, by the unwind rules of the modules.
#pragma once

#include "tracer/command/leaks/target.h"

struct stack_frame {
	uint64_t instruction;
	struct range memory; // Empty for the last frame, and for the frame of a signal.
};

struct stack_walk {
	GArray *frames; // Of struct stack_frame, innermost first. There is at least one.
	bool crosses_signal; // The frames may lie on more than one stack.
	bool is_coroutine; // They end short of the thread's first frame.
};

// The caller releases `frames`.
struct stack_walk stack_walk(const struct target *target, const struct thread_snapshot *thread);
