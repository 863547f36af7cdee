// Charts that fit on one line of text. Each function returns one for g_free().
#pragma once

#include "tracer/command/profile/profile.h"

// Shows the live bytes over time.
char *chart_of_heap(const struct profile_process *process);
// Shows the pages that were accessed in each span of time.
char *chart_of_working_set(const struct profile_process *process);
// Shows the accesses to each page, in order of address.
char *chart_of_page_heat(const struct profile_process *process);
