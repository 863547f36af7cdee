// The values that options take. Each error quotes the value and says what was expected.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tracer/command/ci/fail_on.h"
#include "tracer/protocol/tracing_options.h"

bool parse_integer(const char *text, int min, int max, int *ret, GError **error);
// Parses "500ms", "2.5s", "10m", "1h" or bare seconds, as nanoseconds.
bool parse_time(const char *text, uint64_t *ret, GError **error);
// Parses "4096", "64k", "1.5M" or "2GiB", as bytes.
bool parse_size(const char *text, uint64_t *ret, GError **error);
// Parses "KIND=NAME". The name points into `text`.
bool parse_allocator(char *text, struct custom_allocator *ret, GError **error);
// Adds the conditions of a list such as "leak,misuse,peak=64M" to *fail_on.
bool parse_fail_on(const char *text, struct fail_on *fail_on, GError **error);
