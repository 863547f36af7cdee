// The supervisor's side of a channel file: the shared file, and who has which part of it.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/protocol/channel.h"

struct channel_lease {
	struct channel *shared;
	uint64_t offset;
	uint64_t words;
	uint32_t number; // Its index in `channels`.
	void *owner; // NULL once it has been given back.
};

struct channel_file {
	int fd;
	uint64_t size;
	struct channel_file_header *header;
	GPtrArray *channels;
	bool calls_come_fast; // Neither traps nor counting slow the program.
	uint32_t depth; // Of the stacks that are recorded.
};

// Takes `fd`, an empty file.
// NULL, with errno set, on failure.
struct channel_file *channel_file_create(int fd, uint32_t depth);
struct channel_file *channel_file_ref(struct channel_file *file);
void channel_file_unref(struct channel_file *file);

// Returns an empty channel, or NULL. Clear `owner` to give it back.
struct channel_lease *channel_file_lease(struct channel_file *file, void *owner);

// With the command gone, a writer would wait for room for ever.
void channel_file_discard_records(struct channel_file *file);

static inline uint64_t channel_size(uint64_t words)
{
	return CHANNEL_HEADER_SIZE + words * sizeof(uint64_t);
}
