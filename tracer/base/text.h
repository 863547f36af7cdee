// Text from the target, which may hold any bytes, made safe to show.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// Appends `text` as valid UTF-8 on one line. Bytes that are not UTF-8, control characters and
// invisible characters that reorder or break text become \xNN. NULL appends nothing.
void text_append_safe(GString *out, const char *text);
// Returns the same as a new string, for g_free().
char *text_safe(const char *text);

// Returns what follows the last slash.
const char *text_basename(const char *path);

// `prefixes` ends with NULL. Returns false if `text` is NULL.
bool text_starts_with_any(const char *text, const char *const *prefixes);

// Returns the number that follows `label` at the start of a line, as in the files of /proc, or 0.
uint64_t text_labelled_number(const char *text, const char *label);
