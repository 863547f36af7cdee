// The leaks and misuse that the user accepts, read from LeakSanitizer, heaptrack and Valgrind
// suppression files. suppressor.h applies them to a run.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

// Where an entry was written.
struct suppression_origin {
	const char *path;
	unsigned line;
	const char *name; // A Valgrind entry's name, or the whole of a one-line entry.
};

struct suppressions;

struct suppressions *suppressions_new(void);
void suppressions_free(struct suppressions *suppressions);

// Adds the entries of a file. A malformed one fails with "PATH:LINE: cause".
bool suppressions_load(struct suppressions *suppressions, const char *path, GError **error);
// Does the same for a file's contents. `path` only names them.
bool suppressions_parse(struct suppressions *suppressions, const char *path, const char *text,
			size_t size, GError **error);
