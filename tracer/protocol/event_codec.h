// The fields of each event, listed once for the link and for trace files, in both directions.
#pragma once

#include "tracer/protocol/event.h"
#include "tracer/protocol/wire.h"

enum { MAX_CALLS_IN_RECORD = 32768 };

// Codes the fields of an event of `event->type`; of EVENT_CALLS only the count. When reading, the
// fields must be all zeros. Writing changes nothing.
void event_code(struct wire *wire, struct event *event);
void site_code(struct wire *wire, struct site_info *site);
