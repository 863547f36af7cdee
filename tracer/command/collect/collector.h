// Joins the supervisor's messages and the rings of all processes into the one event stream.
#pragma once

#include "tracer/command/analysis.h"
#include "tracer/command/collect/channel_view.h"
#include "tracer/command/collect/clock.h"
#include "tracer/command/collect/drain_thread.h"
#include "tracer/command/collect/inbox.h"

struct collector {
	struct analysis *analysis;
	struct tick_clock clock;
	struct inbox *inbox;
	int wake_fd;
	GHashTable *processes; // Those that have not ended, by id.
	struct channel_views views;
	struct standby standby;
	uint64_t checked_bytes; // This is the size of the latest copy that was checked.
	bool failed; // Some ring cannot be read, so tracing must end.
};

struct collected_process {
	pid_t pid;
	char *program;
	struct rings *rings;
};

// Starts the stream.
void collector_start(struct collector *collector, struct analysis *analysis,
		     struct tick_clock clock, struct inbox *inbox, int wake_fd);
// Ends the processes that are left, as when the supervisor has been killed.
void collector_finish(struct collector *collector);

// Takes any message about a traced process.
void collector_take(struct collector *collector, struct message *message);
// All messages sent before `ticks` must have been taken. Returns how many words were waiting.
uint64_t collector_drain(struct collector *collector, uint64_t ticks, bool refresh_names);
void collector_set_polling(struct collector *collector, bool polling);
