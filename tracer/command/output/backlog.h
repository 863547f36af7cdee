// Keeps the command from blocking in write() while it traces: the target would stall with it.
//
// Each pipe, socket or terminal has one backlog, however many outputs share it, so they keep their
// order. A thread of its own writes it out, and drops nothing. Adding to it never waits while
// tracing: the bound is kept by the command's loop, which holds back when a backlog is full.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct backlog;
struct backlogs;

struct backlogs *backlogs_new(void);
void backlogs_destroy(struct backlogs *backlogs);

// Returns the backlog for what `fd` leads to, which `backlogs` owns. `name` is for messages.
struct backlog *backlogs_open(struct backlogs *backlogs, int fd, const char *name);
struct backlog *backlogs_stderr(const struct backlogs *backlogs);

// Starts the threads, which take the caller's signal mask. Until then, writes are made at once.
void backlogs_start(struct backlogs *backlogs);
// Returns the name of one that is full, or NULL.
const char *backlogs_find_full(const struct backlogs *backlogs);

// Tracing is over, so a write may wait for room again. A wait of over a second, there or in
// backlogs_finish(), unblocks the signals that end a program.
void backlogs_wind_down(struct backlogs *backlogs);
// Waits until everything has been written.
void backlogs_finish(struct backlogs *backlogs);

// Any thread may call these two.
void backlog_write(struct backlog *backlog, const void *data, size_t size);
// Returns the errno of the first write that failed, or 0. Nothing is written after it.
int backlog_error(struct backlog *backlog);
