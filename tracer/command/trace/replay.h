// --read: one or more trace files as a single event stream.
//
// The processes of each file follow those of the one before, with their ids moved up. A process
// that a cut file leaves unfinished gets a note.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/protocol/consumer.h"

struct replay_request {
	const char *const *paths; // "-" is stdin.
	size_t path_count;
	uint32_t depth; // Deeper stacks are cut to this.
	// Nanoseconds of trace time between interim reports. With 0, a single trace has the interim
	// reports that its run had, and merged traces have none.
	uint64_t interval;
	event_consumer *consume;
	// Asked now and then. False ends the replay early, which is no failure. May be NULL.
	bool (*keep_going)(void *context);
	void *context;
};

bool replay(const struct replay_request *request, GError **error);
