// Every allocator call as an event of LTTng's lttng_ust_libc, in the Common Trace Format 1.8.
#pragma once

#include "tracer/command/heap/model.h"
#include "tracer/command/heap/sink.h"

// The sink observes `model`.
struct sink *ctf_sink_new(struct model *model, int directory_fd);
