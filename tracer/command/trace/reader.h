// Reads one trace file as a stream of events, in a fixed amount of memory beside the current event.
//
// It checks sizes, enums and checksums. Whether the ids make sense is for the consumer to judge.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "tracer/protocol/event.h"
#include "tracer/protocol/wire.h"

enum read_result {
	READ_EVENT,
	READ_FINISHED, // The trace is complete.
	READ_CUT, // The file ends early. Everything whole in it has been given.
	READ_FAILED,
};

struct trace_reader;

// `in` is borrowed. Errors call the file "it", for the caller to name.
struct trace_reader *trace_reader_new(FILE *in, GError **error);
void trace_reader_destroy(struct trace_reader *reader);
// Moves the ids up, for a file whose events follow those of others.
void trace_reader_start_ids_at(struct trace_reader *reader, const uint32_t first[ID_SPACE_COUNT]);

// What *ret points at belongs to the reader until the next call, and the caller may change it.
enum read_result trace_reader_next(struct trace_reader *reader, struct event *ret, GError **error);
