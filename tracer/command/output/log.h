// --log: one line per allocator call.
//
//   0.000412 pid=4242 tid=4243 thread=worker malloc(64) = 0x55d0c0a012a0 at make_node list.c:12
#pragma once

#include <stdio.h>

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/sink.h"

// The sink observes `model`.
struct sink *log_sink_new(struct model *model, FILE *out);
