// Writes the JSON's members on who holds the memory, and on what hangs from the lost blocks.
#pragma once

#include "tracer/command/profile/profile.h"
#include "tracer/command/report/json_writer.h"

// Writes `roots` and `paths_are_guessed`.
void json_put_roots(struct json_writer *json, const struct profile_process *process);
// Writes `held_by`, `holds_lost`, `lost_cycles` and `inherited`.
void json_put_site_structure(struct json_writer *json, const struct profile_process *process,
			     const struct profile_site *site);
