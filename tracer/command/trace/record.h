// The records of a trace file: events, and two kinds that only files have.
#pragma once

#include "tracer/protocol/event.h"
#include "tracer/protocol/wire.h"

enum record_kind {
	RECORD_FINISH, // The trace is complete.
	RECORD_COLUMNS, // The calls that the next EVENT_CALLS records count off.
	RECORD_EVENT, // In the file, this plus the event's type.
};

// Codes a record's type and, for an event, its fields; of EVENT_CALLS only the count. When
// reading, *event must be all zeros. `event` may be NULL when writing the other kinds.
enum record_kind record_code(struct wire *wire, enum record_kind kind, struct event *event);
