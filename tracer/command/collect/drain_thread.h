// A thread that empties the rings and the message queue while the command's loop is at a long job,
// such as a leak check, so that a process which runs on meanwhile does not wait for room.
#pragma once

#include <glib.h>
#include <stdbool.h>

// It must touch nothing that the job does.
typedef void standby_work(void *context);

struct standby {
	standby_work *work;
	void *context;
	GThread *thread; // It is started on first use.
	GMutex mutex; // The thread holds it while it works.
	GCond changed;
	bool is_on_duty;
	bool is_ending;
};

void standby_init(struct standby *standby, standby_work *work, void *context);
void standby_clear(struct standby *standby);

// Between these two calls, the work is done every few hundred microseconds.
void standby_begin(struct standby *standby);
void standby_end(struct standby *standby);
