// Failures travel as a GError whose message names the cause. Only main() prints one and exits.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Both return false, so that `return fail(error, ...)` reads well.
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
// Appends the description of errno.
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
