// How much each row deserves room in a report that cannot hold them all.
#pragma once

#include "tracer/command/findings/findings.h"

// A row of a table is worth about its share of the whole, from 0 to 1. Faults are worth more.
#define WORTH_LEAST 0.001
#define WORTH_ASIDE 0.15 // Such a row yields only to faults and to large shares.
#define WORTH_FAULT 2.0
#define WORTH_ESSENTIAL 4.0 // Such a row is never left out.

// Sets the `worth` of the rows and of their callers. Worth falls with rank.
void section_appraise(struct section *section);
// Makes no row of the section worth more than `most`.
void section_cap_worth(struct section *section, double most);
