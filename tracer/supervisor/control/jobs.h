// Work that needs every thread of an address space frozen in the program's own state.
#pragma once

#include "tracer/supervisor/process/state.h"

void request_report(struct supervisor *supervisor);
void request_detach(struct supervisor *supervisor);

// Starts freezes, and runs the jobs of those that are complete.
void advance_jobs(struct supervisor *supervisor);
