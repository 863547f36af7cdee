// Notices a thread that will never reach its park, as when the program has overwritten the agent's
// lock. It would hold up its own signals, every report and the detach for ever.
//
// Patience is counted in looks that the thread has answered, so time in which either side could not
// run is not held against it.
#pragma once

#include "tracer/supervisor/process/state.h"

// The thread is about to be steered.
void stuck_start_watching(struct thread *thread);
// Interrupts a steered thread when it is time for a look.
void stuck_check_deadline(struct thread *thread, int64_t now);
// At a stop of a steered thread.
bool thread_is_stuck(struct thread *thread);
