// Keeps the latest of a process's EVENT_LAYOUT.
#pragma once

#include <glib.h>

#include "tracer/protocol/event.h"

struct heap;

// Zeroed is empty.
struct layout_log {
	struct data_layout latest;
	GPtrArray *storage; // Of its arrays; NULL until one has come.
};

// Copies the layout, and fails if it makes no sense.
bool layout_log_set(struct heap *heap, const struct data_layout *layout, GError **error);
void layout_log_clear(struct layout_log *log);
