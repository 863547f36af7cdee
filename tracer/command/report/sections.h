// The sections of the text report on one process. One with nothing to say prints nothing.
#pragma once

#include "tracer/command/report/printer.h"

// findings.c: what is wrong.
void print_misuses(struct printer *printer, const struct profile_process *process);
void print_leaks(struct printer *printer, const struct profile_process *process);
// "64 B lost in 1 block, ...", for the kinds of leak that there are.
void print_leak_kinds(struct printer *printer, const struct leaks *leaks);
// For ranking; 0 if nothing leaked.
uint64_t leaks_weight(const struct leaks *leaks);

// site_tables.c: where the memory goes.
void print_growth(struct printer *printer, const struct profile_process *process);
void print_live(struct printer *printer, const struct profile_process *process);
void print_peak(struct printer *printer, const struct profile_process *process);
void print_allocations(struct printer *printer, const struct profile_process *process);
void print_pinning(struct printer *printer, const struct profile_process *process);
void print_accessed_sites(struct printer *printer, const struct profile_process *process);
void print_untouched(struct printer *printer, const struct profile_process *process);

// Whether a site is one of the runtime's own, and too small to be worth a row.
bool site_is_noise(struct printer *printer, const struct profile_site *site);

// access_tables.c: where the loads and stores go.
void print_pages(struct printer *printer, const struct profile_process *process);
void print_accessing_lines(struct printer *printer, const struct profile_process *process);
// The columns that begin each row on accesses.
void print_access_counts(struct printer *printer, const struct profile_process *process,
			 int64_t loads, int64_t stores);

// charts.c: each fills CHART_WIDTH characters or fewer.
void print_sparkline(struct printer *printer, const struct profile_process *process);
void print_heat_strip(struct printer *printer, const struct profile_process *process);

// coverage.c: what was hooked and what could not be seen, over all processes.
void print_coverage(struct printer *printer, const struct profile *profile);
