// The link: what the supervisor and the command tell each other.
//
// Calls do not come this way, but through the rings. A message that defines something is sent
// before any record can use it.
#pragma once

#include "tracer/protocol/channel.h"
#include "tracer/protocol/event.h"
#include "tracer/protocol/snapshot.h"
#include "tracer/protocol/wire.h"

// Each message that is about a process names it in `event.process`.
enum message_type {
	// `event`, without its time. A module brings its file and the target's root; a process, the
	// file of its channels.
	MESSAGE_EVENT,
	MESSAGE_CHANNEL, // `event.thread` writes to `channel`.
	MESSAGE_CHANNEL_END, // `event.thread` has finished.
	MESSAGE_FATAL_CALL, // `fatal`.
	// `snapshot`, with its memory and page map. `number` is a set of enum snapshot_use.
	MESSAGE_SNAPSHOT,
	MESSAGE_STOPPED, // The launched program has been stopped by signal `number`.
	MESSAGE_CONTINUED,
	MESSAGE_PROGRAM_ENDED, // With wait status `number`.
	MESSAGE_FAILED, // With exit status `number`; `text` says why.
	MESSAGE_DONE,
};

enum snapshot_use {
	SNAPSHOT_MEASURED = 1, // For RSS.
	SNAPSHOT_AT_START = 2,
	SNAPSHOT_CHECKED = 4, // For leaks.
	SNAPSHOT_HELD = 8, // The process waits; see `held_snapshot`.
	SNAPSHOT_OF_COPY = 16, // A copy of the process is kept until ORDER_DROP_COPY.
};

enum { MAX_MESSAGE_FDS = 2 };

// An allocator call on `pointer` that a fatal signal ended.
struct fatal_call {
	uint64_t pointer;
	uint32_t thread;
	struct site_info site; // The command gives it its id.
};

struct message {
	enum message_type type;
	uint64_t ticks; // Records up to this time come first.
	// The receiver owns its copies of the descriptors, and finds -1 for those that are absent.
	int fds[MAX_MESSAGE_FDS];
	uint32_t fd_count;
	struct event event;
	int number;
	union {
		struct {
			uint64_t offset; // In the file of channels.
			uint64_t words;
		} channel;
		struct fatal_call fatal;
		struct snapshot snapshot;
		const char *text;
	};
};

// Writes or reads all but the descriptors. When reading, *message must be all zeros.
void message_code(struct wire *wire, struct message *message);

// The command sends each order as one byte. A byte below ORDER_GO_ON is a signal to pass to the
// program.
enum order { ORDER_GO_ON = 128, ORDER_REPORT, ORDER_DETACH, ORDER_SEND_MORE, ORDER_DROP_COPY };

enum { MESSAGE_QUEUE_SIZE = 128 << 10 };

// Messages go through shared memory, since the target waits for each of thousands of frames to be
// defined. Each follows its size, a uint32_t. Positions count bytes.
struct message_queue {
	uint64_t head CACHE_ALIGNED;
	uint64_t tail CACHE_ALIGNED;
	bool writer_waits; // For ORDER_SEND_MORE.
	uint64_t turns; // Of the command's loop, as a sign of life.
	// The `ticks` of the snapshot whose process holds still, or 0. The command clears it when
	// it has read all, and sends ORDER_GO_ON. If the supervisor has cleared it first, the
	// process has run on and what was read is void.
	uint64_t held_snapshot CACHE_ALIGNED;
	// Unless it is 0, messages from this time on are kept back. A later record may depend on
	// them, and is read only when a message's `ticks` say so.
	uint64_t horizon;
	uint8_t bytes[MESSAGE_QUEUE_SIZE] CACHE_ALIGNED;
};

// True for the one side that ends the pause of the snapshot that was sent at `ticks`.
static inline bool end_pause(struct message_queue *queue, uint64_t ticks)
{
	return __atomic_compare_exchange_n(&queue->held_snapshot, &ticks, 0, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

struct link_ends {
	struct message_queue *queue;
	// It carries the orders and the messages' descriptors, and tells each of the other's death.
	int socket;
	int wake_fd; // An eventfd. The command reads messages only when woken, or now and then.
	pid_t hurried_command; // The command, if the target must not wait long for it; or 0.
};
