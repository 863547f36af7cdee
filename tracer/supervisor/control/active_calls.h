// The allocator calls that a thread is inside, wherever its engine keeps them.
#pragma once

#include "tracer/supervisor/process/state.h"

void thread_read_calls(const struct thread *thread, struct call_stack *ret);
void thread_write_calls(const struct thread *thread, const struct call_stack *calls);
