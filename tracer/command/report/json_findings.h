// The verdict and the findings as JSON, in the same form for the JSON report and for the page.
#pragma once

#include "tracer/command/findings/report_verdict.h"
#include "tracer/command/report/json_writer.h"

// The two documents number their frames in different ways.
struct findings_writer {
	struct json_writer *json;
	struct finder *finder;
	uint64_t (*number_place)(void *context, struct place place);
	// Adds the members that tell a whole stack to the open object.
	void (*put_stack)(void *context, const struct site_info *stack);
	void *context;
};

// Adds to the open array the numbers of those sites of a page that the report lists.
void json_put_page_sites(struct json_writer *json, const struct profile_process *process,
			 const struct profile_page *page);
// Writes the members "verdict" and "findings" of a process.
void json_put_findings(const struct findings_writer *writer, const struct profile_process *process);
// Does the same for the whole run.
void json_put_run_findings(const struct findings_writer *writer);
