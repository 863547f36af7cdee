// The globs of --focus, --hide and --watch, matched against the frames of a profile.
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracer/command/profile/profile.h"

// Returns whether a glob of --focus or --hide matches the function, the source file or the module.
// `module` is a path, or NULL.
bool place_matches(const char *glob, const struct location *location, const char *module);

// Limits the sites that reports list to those with a frame that one of `globs` matches. It changes
// no figure, so totals, verdicts and gates still cover every site. `globs` may be empty.
void profile_focus(struct profile *profile, const GPtrArray *globs);

// Returns whether a report lists the page. With --focus, a site in focus must have been accessed on
// it.
bool page_is_in_focus(const struct profile_process *process, const struct profile_page *page);

// Returns whether a glob of --watch matches a function of any site.
bool watch_pattern_matched(const struct model *model, const char *glob);
