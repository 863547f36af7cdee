// Carries out mlockall() for the program's own mappings alone.
//
// The kernel would lock ours too, and count them against the program's limit.
#pragma once

#include "tracer/supervisor/process/inject.h"

// Returns false if the program must make the call itself. Then either it fails as it would
// untraced, or the process is let go first.
bool lock_program_memory(struct injection *injection, uint64_t flags);
