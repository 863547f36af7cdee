// The supervisor's side of a channel pool: the shared file, and who has which part of it.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/protocol/channel.h"

struct pool_channel {
	struct channel *shared;
	uint64_t offset;
	uint64_t words;
	bool in_use;
};

struct pool {
	int fd;
	uint64_t size;
	struct pool_header *header;
	GPtrArray *channels;
	struct doorbell *doorbell;
	bool calls_come_fast; // Neither traps nor counting slow the program.
	uint32_t depth; // Of the stacks that are recorded.
};

// Takes `fd`, an empty file. Requests will wake `wake_fd`, unless it is -1.
// NULL, with errno set, on failure.
struct pool *pool_create(int fd, int wake_fd, uint32_t depth);
struct pool *pool_ref(struct pool *pool);
void pool_unref(struct pool *pool);

// An empty channel, or NULL. Clear `in_use` to give it back.
struct pool_channel *pool_open_channel(struct pool *pool);

// With the command gone, a writer would wait for room for ever.
void pool_discard_records(struct pool *pool);

static inline uint64_t channel_size(uint64_t words)
{
	return CHANNEL_HEADER_SIZE + words * sizeof(uint64_t);
}
