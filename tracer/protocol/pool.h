// The supervisor's side of a channel pool: the shared file, and who has which part of it.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/protocol/channel.h"

struct pool_channel {
	struct channel *shared;
	uint64_t offset;
	uint64_t words;
	uint32_t number; // Its index in `channels`.
	void *owner; // NULL once it has been given back.
};

struct pool {
	int fd;
	uint64_t size;
	struct pool_header *header;
	GPtrArray *channels;
	struct doorbell *doorbell;
	GPtrArray *listed_in; // Of the pools that have a doorbell.
	bool calls_come_fast; // Neither traps nor counting slow the program.
	uint32_t depth; // Of the stacks that are recorded.
};

// Takes `fd`, an empty file.
// NULL, with errno set, on failure.
struct pool *pool_create(int fd, uint32_t depth);
// From now on requests wake `wake_fd`, and the pool is in `pools` for as long as it lives.
void pool_listen(struct pool *pool, int wake_fd, GPtrArray *pools);
struct pool *pool_ref(struct pool *pool);
void pool_unref(struct pool *pool);

// An empty channel, or NULL. Clear `owner` to give it back.
struct pool_channel *pool_open_channel(struct pool *pool, void *owner);

// With the command gone, a writer would wait for room for ever.
void pool_discard_records(struct pool *pool);

static inline uint64_t channel_size(uint64_t words)
{
	return CHANNEL_HEADER_SIZE + words * sizeof(uint64_t);
}
