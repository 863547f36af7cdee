// Shows a section of the findings as text.
#pragma once

#include "tracer/command/report/printer.h"

void print_section(struct printer *printer, const struct section *section);
