// Applies suppressions to one process after another, and remembers which entries were needed.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/command/heap/misuse.h"
#include "tracer/command/suppressions/suppressions.h"

struct suppressor;

// Borrows both arguments. `given`, the user's entries, may be NULL.
struct suppressor *suppressor_new(const struct suppressions *given, struct catalog *catalog);
void suppressor_free(struct suppressor *suppressor);

// From now on, also applies what the program with these modules returns from
// __lsan_default_suppressions(), in place of an earlier program's. Fails if that cannot be read.
bool suppressor_set_program(struct suppressor *suppressor, const struct image_info *images,
			    size_t count, GError **error);

// Returns which of `kinds`, a set of 1 << enum leak_kind, are suppressed at this site.
unsigned suppressor_match_leaks(struct suppressor *suppressor, const struct site_info *site,
				unsigned kinds);
bool suppressor_match_misuse(struct suppressor *suppressor, const struct misuse *misuse);

// Returns the struct suppression_origin of each given entry that has matched nothing. Entries for
// leaks are left out unless `leaks_checked`. So are those for accesses, most of which Valgrind's
// users write for memory that is not checked here.
GArray *suppressor_unused(const struct suppressor *suppressor, bool leaks_checked);
