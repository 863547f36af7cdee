// What --layout adds to the JSON report.
#pragma once

#include "tracer/command/report/json_findings.h"

// Writes members of a site's object.
void json_put_fields(const struct findings_writer *writer, const struct profile_process *process,
		     const struct profile_site *site);
// Writes a member of a process's object.
void json_put_shared_lines(const struct findings_writer *writer,
			   const struct profile_process *process);
