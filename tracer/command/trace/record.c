// Codes the type of a trace file's record, and leaves an event's fields to the shared codec.
#include "tracer/command/trace/record.h"

#include "tracer/protocol/event_codec.h"

enum record_kind record_code(struct wire *wire, enum record_kind kind, struct event *event)
{
	enum event_type last = wire_has_version(wire, 2) ? EVENT_TYPE_COUNT - 1 : EVENT_END;
	uint32_t type = kind == RECORD_EVENT ? RECORD_EVENT + event->type : kind;
	type = wire_bounded(wire, type, RECORD_EVENT + last);
	if (type < RECORD_EVENT)
		return type;
	WIRE_FIELD(event->type, type - RECORD_EVENT);
	event_code(wire, event);
	return RECORD_EVENT;
}
