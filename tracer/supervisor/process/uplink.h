// The supervisor's end of its link to the command. Once the command is gone, sending does nothing.
#pragma once

#include <glib.h>

#include "tracer/protocol/messages.h"

struct uplink {
	struct link_ends ends;
	bool closed;
	GByteArray *orders; // Received, and not yet acted on.
};

struct blob {
	const void *data;
	size_t size;
};

static inline struct blob text_blob(const char *text)
{
	return (struct blob){ text, strlen(text) + 1 };
}

static inline struct blob array_blob(GArray *array)
{
	return (struct blob){ array->data, (size_t)array->len * g_array_get_element_size(array) };
}

struct attachments {
	struct blob blobs[MAX_BLOBS];
	int fds[MAX_MESSAGE_FDS];
	uint32_t fd_count;
};

// Waits while the ring is full. `attachments` may be NULL.
void uplink_send(struct uplink *uplink, struct message message,
		 const struct attachments *attachments);
void uplink_send_event(struct uplink *uplink, struct event event,
		       const struct attachments *attachments);
// Has the command read it now.
void uplink_push(struct uplink *uplink);

// Adds what the command has sent to `orders`.
void uplink_receive(struct uplink *uplink, int timeout_milliseconds);
// True, and takes it, if ORDER_GO_ON has come. Also true once the command is gone.
bool uplink_may_go_on(struct uplink *uplink);
