// Delivers signals with the thread in the program's own state, and regains it afterwards.
#pragma once

#include "tracer/supervisor/process/state.h"

// Each of these deals with a stop and resumes the thread.
void on_signal(struct thread *thread, int signal);
// Runs a thread that is in the agent until it parks. `held`, if any, is delivered there.
void steer(struct thread *thread, const siginfo_t *held);
// Has the thread run one original instruction.
void step_original(struct thread *thread);

// For any stop of a thread that is being steered. True if that is over, and the stop is the
// caller's to deal with.
bool keep_steering(struct thread *thread, bool at_event_stop);
