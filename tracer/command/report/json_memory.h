// The JSON of a process's RSS, mappings and crash.
#pragma once

#include "tracer/command/report/json_findings.h"

// Writes the members `rss`, `rss_at_start` and the like into the open object.
void json_put_rss(struct json_writer *json, const struct profile_memory *memory);
// These write the members `mappings` and `crash`.
void json_put_mappings(const struct findings_writer *writer, const struct profile_memory *memory);
void json_put_crash(const struct findings_writer *writer, const struct profile_process *process);
// Writes an accessed page's address and counts into the open object.
void json_put_page(struct json_writer *json, const struct profile_page *page);
