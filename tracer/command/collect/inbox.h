// The command's end of its link to the supervisor: whole messages out of the byte stream.
#pragma once

#include <glib.h>

#include "tracer/protocol/messages.h"

struct inbox {
	struct message_queue *queue;
	int socket;
	bool closed;
	GByteArray *bytes;
	size_t consumed;
	GQueue fds;
	struct wire wire;
};

void inbox_init(struct inbox *inbox, struct message_queue *queue, int socket);
void inbox_deinit(struct inbox *inbox);

// Returns false if no whole message has come yet, and never waits. What *ret points at lasts until
// the next call.
bool inbox_next(struct inbox *inbox, struct message *ret);
// Makes room in the queue, for messages that are taken later. Page rows that the last message
// lent are then gone.
void inbox_spill(struct inbox *inbox);
void inbox_send_order(const struct inbox *inbox, uint8_t order);
