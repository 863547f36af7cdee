// Reads the field counters of --layout out of a target.
#pragma once

#include "tracer/supervisor/process/state.h"

struct field_readout {
	GArray *tables; // Of struct located_table, in order of their first field.
	GArray *sites; // Of struct site_fields, which own their fields.
};

struct field_readout read_fields(struct space *space, int pagemap_fd,
				 const struct agent_generation *generation);
void field_readout_clear(struct field_readout *readout);

// Returns the site that counts in `field`, and the offset that this stands for; or NO_ID.
uint32_t site_of_field(const struct field_readout *readout, uint32_t field, uint32_t *ret_offset);
