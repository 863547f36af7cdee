// --base: an earlier trace, and how a profile differs from it.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/compare/difference.h"
#include "tracer/command/profile/profile.h"

struct baseline;

// Reads the trace with stacks cut to `depth`. Borrows `path` and `suppressions`.
struct baseline *baseline_load(const char *path, uint32_t depth,
			       const struct suppressions *suppressions, GError **error);
void baseline_destroy(struct baseline *baseline);

// Returns `profile` minus the base, as difference_new() does.
struct profile *baseline_compare(const struct baseline *baseline, const struct profile *profile);
