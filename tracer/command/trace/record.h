// The records of a trace file, each described once for writing and reading.
#pragma once

#include "tracer/command/trace/wire.h"
#include "tracer/protocol/event.h"

enum { MAX_TABLE_ROWS = 1 << 25 }; // Of access counts or leak groups, in one record.

enum record_kind {
	RECORD_FINISH, // The trace is complete.
	RECORD_COLUMNS, // The calls that the next EVENT_CALLS records count off.
	RECORD_EVENT,
};

// Codes a record's type and, for an event, its fields; of EVENT_CALLS only the count. When
// reading, *event must be all zeros. `event` may be NULL when writing the other kinds.
enum record_kind record_code(struct wire *wire, enum record_kind kind, struct event *event);
