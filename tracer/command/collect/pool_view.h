// The command's view of one pool of rings. Forked processes have one pool, and so share one view,
// with one descriptor and one thread that listens to the bell.
#pragma once

#include <glib.h>

#include "tracer/protocol/channel.h"

struct pool_view;

// The views in use, and the eventfd that a filling ring wakes.
struct pool_views {
	GHashTable *by_inode;
	int wake_fd;
};

void pool_views_init(struct pool_views *views, int wake_fd);
// Every view must have been released.
void pool_views_clear(struct pool_views *views);
// While the command polls, writers need not wake it.
void pool_views_set_polling(struct pool_views *views, bool polling);

// Takes `fd`. NULL if that is -1, as for a process that is not traced, or cannot be mapped.
struct pool_view *pool_view_open(struct pool_views *views, int fd);
void pool_view_release(struct pool_view *view);
// Maps a part of the pool, which the caller unmaps. NULL on failure.
void *pool_view_map(const struct pool_view *view, uint64_t offset, uint64_t size);
