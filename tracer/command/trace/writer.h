// --record: the event stream as a trace file, written as the run goes.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/command/heap/sink.h"
#include "tracer/protocol/consumer.h"

// A second thread, which starts with the first process, looks up the symbols and writes to `out`.
struct sink *trace_sink_new(struct catalog *catalog, FILE *out);

// Passes `event` on with its times as a trace file holds them: in whole microseconds.
bool trace_round_times(const struct event *event, event_consumer *consume, void *context,
		       GError **error);
