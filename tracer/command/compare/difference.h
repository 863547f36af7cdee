// One profile minus another.
//
// Sites that did not change are left out, and so are pages and the timeline, which have no
// counterpart in another run.
#pragma once

#include "tracer/command/profile/profile.h"

// Borrows from all three arguments. Release the result, which has a catalog of its own, with
// difference_free().
struct profile *difference_new(const struct profile *current, const struct profile *base,
			       const char *base_name);
void difference_free(struct profile *difference);
