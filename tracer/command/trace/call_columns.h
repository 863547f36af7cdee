// Turns allocator calls into columns of numbers that compress well, and back.
//
// Both directions keep the same fixed-size history and predict each field from it. Only what the
// prediction misses reaches a column. Times are kept to the microsecond.
#pragma once

#include "tracer/protocol/event_codec.h"

enum { MAX_COLUMN_LENGTH = MAX_CALLS_IN_RECORD, NANOSECONDS_PER_TICK = 1000 };

struct call_coder;

// A coder serves one file in one direction. Release it with g_free().
struct call_coder *call_coder_new(void);

// How many calls are in the columns, waiting to be written or decoded.
size_t call_coder_pending(const struct call_coder *coder);

// No more than MAX_COLUMN_LENGTH calls may be pending afterwards.
void call_coder_encode(struct call_coder *coder, uint32_t process, const struct call *calls,
		       size_t count);
// Moves the columns to `wire`. Appends to `breaks` the offsets, as guint, at which the kind of
// data changes.
void call_coder_write(struct call_coder *coder, struct wire *wire, GArray *breaks);

void call_coder_read(struct call_coder *coder, struct wire *wire);
// Returns false if the columns do not hold `count` more calls.
bool call_coder_decode(struct call_coder *coder, uint32_t process, struct call *ret, size_t count);
