// Keeps CET's shadow stack out of traced processes. Every engine returns from calls in ways that it
// would take for an attack.
#pragma once

#include "tracer/supervisor/process/state.h"

enum shadow_stack { SHADOW_STACK_UNSUPPORTED, SHADOW_STACK_OFF, SHADOW_STACK_ON };

// Reads the text of a thread's status file.
enum shadow_stack shadow_stack_of(const char *status);

// Fails if a thread has one. After an exec, sees to it that none can be turned on. All threads are
// frozen.
bool shadow_stack_rule_out(struct thread *worker, GError **error);
