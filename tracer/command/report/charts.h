// Charts that fit on one line of the text report.
#pragma once

#include "tracer/command/report/printer.h"

// Shows the live bytes over time.
void print_sparkline(struct printer *printer, const struct profile_process *process);
// Shows the accesses to each page, in order of address.
void print_heat_strip(struct printer *printer, const struct profile_process *process);
