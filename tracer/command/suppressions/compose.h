// Composes the Valgrind entries of --write-suppressions.
#pragma once

#include "tracer/command/heap/misuse.h"

// Both return an entry for g_free(). Sites that a rebuild could not tell apart get equal entries.
char *compose_leak_entry(struct catalog *catalog, const struct site_info *site);
// `title` begins the entry's name.
char *compose_misuse_entry(struct catalog *catalog, const char *title, const struct misuse *misuse);
