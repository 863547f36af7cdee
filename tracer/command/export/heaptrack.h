// The data file that heaptrack_print and heaptrack_gui read.
#pragma once

#include <stdio.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/sink.h"

// The sink observes `model`.
struct sink *heaptrack_sink_new(struct model *model, FILE *out);
