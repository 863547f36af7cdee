// The data of the page's chart of heat over time.
#pragma once

#include "tracer/command/profile/profile.h"
#include "tracer/command/report/json_writer.h"

// Writes the members "bands", the first and last page number of each row of the chart, and "spans",
// each with its end, its working set in pages and then the heat of every band.
void html_put_heat(struct json_writer *json, const struct profile_process *process);
