// The command's end of its link to the supervisor: whole messages out of the byte stream.
#pragma once

#include <glib.h>

#include "tracer/protocol/messages.h"

struct inbox {
	struct message_ring *ring;
	int socket;
	bool closed;
	GByteArray *bytes;
	size_t consumed;
	GQueue fds;
};

// Lasts until the next call. The receiver owns the descriptors; those that are absent are -1.
struct letter {
	struct message message;
	void *blobs[MAX_BLOBS];
	int fds[MAX_MESSAGE_FDS];
};

// False if no whole message has come yet. Never waits.
bool inbox_next(struct inbox *inbox, struct letter *ret);
void inbox_send_order(const struct inbox *inbox, uint8_t order);
