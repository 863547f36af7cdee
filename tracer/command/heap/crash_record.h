// The signal that a process died of, and the block that its faulting address is in or beside.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

struct heap;

struct crash {
	struct crash_info info;
	const struct thread_info *thread;
	const struct site_info *allocation; // Of the block, or NULL if there is none.
	const struct site_info *release; // The call that freed the block, or NULL if it is live.
	uint64_t block_size;
	int64_t offset; // Of the address, from the block's start.
	uint32_t frames[];
};

// Sets heap->crash, which is released with g_free(). The blocks must still be there.
bool crash_record(struct heap *heap, const struct crash_info *info, GError **error);
