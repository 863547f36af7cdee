// Reads the rings of one process and merges their records into the event stream.
//
// A thread publishes a record before anything that it causes can happen. So whatever precedes a
// record stamped before some moment is in the rings by that moment, and draining up to it is safe.
#pragma once

#include <glib.h>

#include "tracer/command/analysis.h"
#include "tracer/command/collect/channel_view.h"
#include "tracer/command/collect/clock.h"
#include "tracer/protocol/messages.h"

struct rings;

// Takes `view`, which may be NULL.
struct rings *rings_create(struct analysis *analysis, const struct tick_clock *clock,
			   uint32_t process, struct channel_view *view);
void rings_destroy(struct rings *rings);

// Returns false if the channel cannot be mapped.
bool rings_open(struct rings *rings, const struct thread_info *thread, uint64_t offset,
		uint64_t words);
void rings_close(struct rings *rings, uint32_t thread);

// Delivers the records stamped up to `ticks`. Returns how many words they took.
uint64_t rings_drain(struct rings *rings, uint64_t ticks);
// Moves records out of the rings that are filling, to be delivered later. It takes the words of
// the spills from *budget, and moves nothing once that is spent.
void rings_spill(struct rings *rings, int64_t *budget);
// Reads the names of active threads again before their next calls go out.
void rings_refresh_names(struct rings *rings);

// Returns a time no earlier than that of any call so far.
uint64_t rings_time(struct rings *rings, uint64_t ticks);
// Adds the site and the call of a MESSAGE_FATAL_CALL.
void rings_add_fatal_call(struct rings *rings, const struct fatal_call *fatal, uint64_t ticks);
// Returns the allocator's memory for struct snapshot, as an array of struct range.
GArray *rings_allocator_memory(const struct rings *rings);
const struct own_mappings *rings_own_mappings(const struct rings *rings);
// Gives a forked child, before its first record, the memory of its parent's allocator.
void rings_inherit(struct rings *child, const struct rings *parent);
