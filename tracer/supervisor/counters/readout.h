// Reads the agent's counters and tables out of a target.
#pragma once

#include "tracer/supervisor/process/state.h"

typedef void counter_visitor(void *context, int64_t gs_offset, const uint64_t *words, size_t count);

// Visits each thread's counters between two offsets from its GS base. They are sparse, so only
// the pages that were touched are read.
void visit_counters(struct space *space, int pagemap_fd, int64_t from, int64_t to,
		    counter_visitor *visit, void *context);

// Returns the frame of an accessor that is given plus one, or NO_ID.
uint32_t frame_of_accessor(struct space *space, uint32_t accessor_plus_one);

// Returns the entries of one of the agent's tables, as struct table_slot.
GArray *read_agent_table(struct space *space, struct table table);
