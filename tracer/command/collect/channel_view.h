// The command's view of one channel file. Forked processes have one file, and so share one view,
// with one descriptor and one thread that listens to the bell.
#pragma once

#include <glib.h>

#include "tracer/protocol/channel.h"

struct channel_view;

// The views in use, and the eventfd that a filling ring wakes.
struct channel_views {
	GHashTable *by_inode;
	int wake_fd;
};

void channel_views_init(struct channel_views *views, int wake_fd);
// Every view must have been released.
void channel_views_clear(struct channel_views *views);
// While the command polls, writers need not wake it.
void channel_views_set_polling(struct channel_views *views, bool polling);

// Takes `fd`. Returns NULL if that is -1, as for a process that is not traced, or cannot be mapped.
struct channel_view *channel_view_open(struct channel_views *views, int fd);
void channel_view_release(struct channel_view *view);
// Maps a part of the file, which the caller unmaps. Returns NULL on failure.
void *channel_view_map(const struct channel_view *view, uint64_t offset, uint64_t size);
