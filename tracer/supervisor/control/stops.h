// Turns each wait status into a named event, and acts on it.
#pragma once

#include "tracer/supervisor/process/state.h"

// Handles all that are pending. Returns true if there were any.
bool handle_stops(struct supervisor *supervisor);
