// Leaks that the user accepts, from LeakSanitizer, heaptrack and Valgrind suppression files.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/protocol/event.h"

struct suppressions;

struct suppressions *suppressions_new(void);
void suppressions_free(struct suppressions *suppressions);

// Adds the entries of a file. A malformed one fails with "PATH:LINE: cause".
bool suppressions_load(struct suppressions *suppressions, const char *path, GError **error);
// The same for a file's contents; `path` is only for errors.
bool suppressions_parse(struct suppressions *suppressions, const char *path, const char *text,
			size_t size, GError **error);

// Which of `kinds`, a set of 1 << enum leak_kind, are suppressed at this site.
unsigned suppressions_match(const struct suppressions *suppressions, struct catalog *catalog,
			    const struct site_info *site, unsigned kinds);
