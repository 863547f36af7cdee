// A traced exec does not grant a setuid program its privileges, so the program is started again.
#pragma once

#include "tracer/supervisor/process/state.h"

// Returns whether the process's executable asks for another user or group, or for capabilities.
bool is_setuid(pid_t pid);
// Has a thread that has just made such an exec make it again as soon as it is let go.
void regain_privilege(struct thread *thread);
