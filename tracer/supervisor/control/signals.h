// Delivers signals with the thread in the program's own state, and regains it afterwards.
#pragma once

#include "tracer/supervisor/process/thread.h"

struct resumption on_signal(struct thread *thread, int signal);
// Has a thread that is outside run one original instruction.
struct resumption step_original(struct thread *thread);
