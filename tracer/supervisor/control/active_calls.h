// The allocator calls that a thread is inside, wherever its engine keeps them.
#pragma once

#include "tracer/supervisor/process/state.h"

void thread_read_calls(const struct thread *thread, struct call_stack *ret);
// Reads the calls of the thread's suspension `index`, or after the last of those its current calls.
void thread_read_suspended_calls(const struct thread *thread, size_t index, struct call_stack *ret);
void thread_write_calls(const struct thread *thread, const struct call_stack *calls);
