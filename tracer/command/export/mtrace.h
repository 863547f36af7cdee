// The log that glibc's mtrace(3) writes and its mtrace(1) script reads.
#pragma once

#include <stdio.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/sink.h"

// The sink observes `model`.
struct sink *mtrace_sink_new(struct model *model, FILE *out);
