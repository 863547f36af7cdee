// The supervisor's end of its link to the command. Once the command is gone, sending does nothing.
#pragma once

#include <glib.h>

#include "tracer/protocol/messages.h"

struct uplink {
	struct link_ends ends;
	bool closed;
	GByteArray *orders; // Received, and not yet acted on.
};

// These wait while the queue is full.
void uplink_send(struct uplink *uplink, struct message message);
void uplink_send_event(struct uplink *uplink, struct event event);
// Has the command read it now.
void uplink_push(struct uplink *uplink);

// Adds what the command has sent to `orders`.
void uplink_receive(struct uplink *uplink, int timeout_milliseconds);
// True, and takes it, if ORDER_GO_ON has come. Also true once the command is gone.
bool uplink_may_go_on(struct uplink *uplink);
