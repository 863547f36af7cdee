// The page's tree of who holds the memory, which holders.js shows.
#pragma once

#include "tracer/command/findings/findings.h"
#include "tracer/command/report/json_writer.h"

// Writes the member `holders`: the roots and the paths, each after the node that it hangs from.
void html_put_holders(struct json_writer *json, struct finder *finder,
		      const struct profile_process *process);
