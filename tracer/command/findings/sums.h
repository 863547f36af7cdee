// Rows that sum sites by the line to blame, each with its main callers.
#pragma once

#include "tracer/command/findings/section.h"

// The functions get sums as if those were sites. A sum has the stack of its heaviest site.
struct site_ranking {
	enum metric metric; // It stands in for either function that is NULL.
	// Orders sites and sums alike, and zero leaves one out. The default is the metric's size.
	uint64_t (*weigh)(const struct profile_site *site);
	// Gives figures and words to a row, or to one of its callers. `row->sites` is set. The
	// default is the metric and its share of the process's.
	void (*describe)(const struct section *section, struct finding *row,
			 const struct profile_site *sum);
	bool with_runtime; // The runtime's own small sites count too.
	uint64_t least_weight; // A lighter sum makes no row.
};

#define RANKING(...) (&(const struct site_ranking){ __VA_ARGS__ })

// Adds the heaviest rows to the section. No two of them read alike.
void section_sum_sites(struct section *section, const struct site_ranking *ranking);

// Gives a row the path of one stack, which must outlive it.
void finding_set_stack(const struct section *section, struct finding *row,
		       const struct site_info *stack);

// Gives a row the line of one instruction, whose frame must outlive it.
void finding_set_instruction(const struct section *section, struct finding *row,
			     const uint32_t *frame);

// Adds a line such as "freed by free" beneath a row, with the stack of that call.
void finding_add_call(const struct section *section, struct finding *row, const char *role,
		      const struct site_info *site);

// Names a row by the site that was accessed most on a page.
void finding_name_page(const struct section *section, struct finding *row,
		       const struct profile_page *page);

struct site_info stack_of_site(const struct profile_site *site);
// Returns whether a site is one of the runtime's own, and too small to be worth a row.
bool site_is_noise(const struct finder *finder, const struct profile_site *site);
