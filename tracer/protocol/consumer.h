// The next stage of an event stream.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/protocol/event.h"

// Fails on an event that makes no sense.
typedef bool event_consumer(void *context, const struct event *event, GError **error);
