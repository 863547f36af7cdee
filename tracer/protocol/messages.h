// What the supervisor and the command tell each other. Both are the same executable, so structures
// travel as they are; arrays and strings follow a message as its blobs.
//
// Calls do not come this way, but through the rings. A message that defines something is sent
// before any record can use it.
#pragma once

#include "tracer/protocol/channel.h"
#include "tracer/protocol/event.h"

enum message_type {
	// `event`. A module brings its file and the target's root; a process, its channel pool.
	MESSAGE_EVENT,
	MESSAGE_CHANNEL, // `event.thread` writes to `channel`.
	MESSAGE_CHANNEL_END, // `event.thread` has finished.
	MESSAGE_FATAL_CALL, // `fatal`; the blob is its frames.
	// Brings the memory and page map of thread `number`. The process waits for ORDER_GO_ON.
	MESSAGE_SNAPSHOT,
	MESSAGE_STOPPED, // The launched program has been stopped by signal `number`.
	MESSAGE_CONTINUED,
	MESSAGE_PROGRAM_ENDED, // With wait status `number`.
	MESSAGE_FAILED, // With exit status `number`; the blob says why.
	MESSAGE_DONE,
};

enum { MAX_BLOBS = 4, MAX_MESSAGE_FDS = 2 };
enum snapshot_blob { BLOB_MAPPINGS, BLOB_MAPPING_NAMES, BLOB_THREADS, BLOB_ROOT_WORDS };

struct message {
	enum message_type type;
	uint32_t fd_count;
	uint64_t ticks; // Records up to this time come first.
	uint64_t blob_sizes[MAX_BLOBS];
	struct event event;
	union {
		struct {
			uint64_t offset; // In the pool.
			uint64_t words;
		} channel;
		struct {
			uint64_t pointer;
			uint32_t thread;
			uint32_t allocator;
			bool truncated;
		} fatal;
		int number;
	};
};

// One byte each, from the command. A byte below ORDER_GO_ON is a signal to pass to the program.
enum order { ORDER_GO_ON = 128, ORDER_REPORT, ORDER_DETACH, ORDER_SEND_MORE };

enum { MESSAGE_RING_SIZE = 128 << 10 };

// Messages go through shared memory, since the target waits for each of thousands of frames to be
// defined. Positions count bytes.
struct message_ring {
	uint64_t head CACHE_ALIGNED;
	uint64_t tail CACHE_ALIGNED;
	bool writer_waits; // For ORDER_SEND_MORE.
	uint8_t bytes[MESSAGE_RING_SIZE] CACHE_ALIGNED;
};

struct link_ends {
	struct message_ring *ring;
	// It carries the orders and the messages' descriptors, and tells each of the other's death.
	int socket;
	int wake_fd; // An eventfd. The command reads messages only when woken, or now and then.
};
