// A profile as the JSON that page/profile.js reads. It is safe inside a <script> element.
//
// It is several times smaller than the JSON report, so that the page opens quickly: text is a
// number in one table of strings, a stack is a node in one tree, and counts of 0 are left out.
#pragma once

#include <stdio.h>

#include "tracer/command/profile/profile.h"

void html_write_data(const struct profile *profile, FILE *out);
