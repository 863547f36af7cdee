// Puts into words who holds some sites' blocks: "g_tracer → main a.cc:26 → 860 × read a.cc:21".
#pragma once

#include "tracer/command/findings/section.h"

// Appends the line that allocates the holding's blocks, as safe text.
void append_holding_site(struct finder *finder, const struct profile_process *process,
			 const struct profile_holding *holding, GString *text);
// Appends the sites on the way from the holding's root, each after an arrow.
void append_holding_path(const struct section *section, const struct profile_holding *holding,
			 GString *text);

// Adds a line beneath a row of summed sites for each root that holds much of their live bytes.
void finding_add_holders(const struct section *section, struct finding *row);
