// Notices the requests of any number of agents, at a cost that does not grow with the quiet ones.
//
// The supervisor polls only the channel files that have asked lately. Each of the others has a
// doorbell, whose thread puts it back among those and raises BELL_SIGNAL.
#pragma once

#include <signal.h>

#include "tracer/protocol/channel_file.h"

enum { BELL_SIGNAL = SIGURG };

struct listener;
// The mailboxes of one channel file. The processes that share the file each hold a reference.
struct mailboxes;

// BELL_SIGNAL and SIGCHLD must be blocked.
struct listener *listener_create(void);
struct mailboxes *listener_add(struct listener *listener, struct channel_file *file);
struct mailboxes *mailboxes_ref(struct mailboxes *mailboxes);
void mailboxes_unref(struct mailboxes *mailboxes);

// Call when BELL_SIGNAL has been taken.
void listener_answer_doorbells(struct listener *listener);
// Calls `serve` for each channel that has asked. Returns true if any of those calls returned true.
bool listener_poll(struct listener *listener, bool (*serve)(struct channel_lease *channel));

// Leaves the files to their doorbells, all of them or all but the one that asked last. Returns
// false if a request has come meanwhile.
bool listener_rest(struct listener *listener, bool keeps_latest);
// After a rest, this tells of a file whose doorbell could get no thread.
bool listener_is_polling(const struct listener *listener);
// Returns whether there is a file for listener_await().
bool listener_has_latest(const struct listener *listener);
// Sleeps on the bell of the file that asked last, which spares a request the detour through a
// doorbell's thread. Any doorbell ends the sleep too. Returns true if a SIGCHLD has been taken
// meanwhile.
bool listener_await(struct listener *listener, int64_t microseconds);
