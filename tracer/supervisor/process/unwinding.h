// Unwinds a target's stacks from the supervisor, into the numbered frames that the command knows.
#pragma once

#include "tracer/supervisor/process/state.h"
#include "unwind/remote.h"

// Unwinds the stack of an allocator call into `ret`, whose frames last until the next call.
void unwind_call(struct space *space, const struct caller *caller, struct stack *ret);
// Does the same from any frame.
void unwind_from(struct space *space, const struct remote_frame *first, struct stack *ret);

// Compares the stack that was last unwound with the frames that the agent has `walked`, which end
// with NO_ID or at the greatest depth. Returns NULL if they agree. Otherwise it returns the last
// frame that they share, which from now on needs libunwind.
const struct remote_frame *compare_unwound(struct space *space, const struct stack *unwound,
					   const uint32_t *walked);

enum { THREAD_FRAMES = 48 };

// Gives the innermost frames of a stopped thread, unnumbered, and returns how many there are.
size_t unwind_thread(struct thread *thread, struct remote_frame ret[THREAD_FRAMES]);
