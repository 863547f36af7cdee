// The supervisor's end of its link to the command. Once the command is gone, sending does nothing.
//
// Every wait for the command is here. While a process is attached they are all bounded.
#pragma once

#include <glib.h>

#include "tracer/protocol/messages.h"
#include "tracer/supervisor/process/patience.h"

struct uplink {
	struct link_ends ends;
	bool closed;
	GByteArray *orders; // Received, and not yet acted on.
	GByteArray *spare_bytes; // The next message is put together here, unless this is NULL.
	struct patience patience;
	bool stalled; // A wait for room has run out, so tracing must end.
	// From the first message that found no room then, until MESSAGE_DONE; otherwise NULL.
	GByteArray *kept_bytes;
	GArray *kept_fds;
};

// These wait while the queue is full, unless the command has stalled.
void uplink_send(struct uplink *uplink, struct message message);
void uplink_send_event(struct uplink *uplink, struct event event);
// Has the command read it now.
void uplink_push(struct uplink *uplink);

// Adds what the command has sent to `orders`.
void uplink_receive(struct uplink *uplink, int timeout_milliseconds);
// Returns whether to go on waiting for room, in the queue or in a ring.
bool uplink_may_wait(struct uplink *uplink);
// Returns whether the process of the last snapshot may run again: the command has read it, is gone,
// or has stalled. The last cuts only that leak check short.
bool uplink_may_go_on(struct uplink *uplink);
