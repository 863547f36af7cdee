// What the command says on stderr while it traces.
#pragma once

#include "tracer/command/analysis.h"

// Shows an attach at work, on one line of the terminal.
void status_line_show(const struct analysis *analysis, uint64_t nanoseconds);
void status_line_clear(const struct analysis *analysis);

void print_notice(const struct analysis *analysis, const char *text);
// Names the processes that outlive the program; the values are struct collected_process.
void print_survivors(const struct analysis *analysis, GHashTable *processes);
