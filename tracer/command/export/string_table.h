// Numbers the distinct strings of an export, as safe text. Number 0 is the empty string.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"

struct string_table {
	GPtrArray *texts; // A string's number is its index here.
	GHashTable *numbers;
};

void string_table_init(struct string_table *table);
void string_table_clear(struct string_table *table);

// Returns the string's number. NULL counts as empty.
uint32_t string_table_add(struct string_table *table, const char *text);
// Adds what catalog_append_name() calls a location.
uint32_t string_table_add_name(struct string_table *table, const struct catalog *catalog,
			       const struct frame_info *frame, const struct location *location);
