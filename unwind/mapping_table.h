// The mappings of a process, as /proc/PID/maps lists them.
#pragma once

#include <glib.h>

#include "unwind/maps.h"

struct mapping_table {
	GArray *mappings; // These are struct mapping, in order of address.
	GStringChunk *names;
	char *text; // This is the listing that they were read from, or "" if some are newer.
};

// The table starts as a copy of `model`, or empty if that is NULL.
void mapping_table_init(struct mapping_table *table, const struct mapping_table *model);
void mapping_table_deinit(struct mapping_table *table);

enum table_reading { TABLE_UNREADABLE, TABLE_UNCHANGED, TABLE_CHANGED };

enum table_reading mapping_table_read_all(struct mapping_table *table, pid_t tid);

// Reads only the mappings from *start to *end, and their neighbours of the same file, and widens
// the two bounds to those. A kernel before 6.11 has to list all that lies below them too. Returns
// false, with nothing changed, if the thread is gone or the mappings are changing.
bool mapping_table_read_around(struct mapping_table *table, pid_t tid, uint64_t *start,
			       uint64_t *end);

// On such a kernel, gives this protection to part of one private and anonymous mapping without
// reading anything. Returns false if the kernel can be asked, or the table has no such mapping.
bool mapping_table_assume(struct mapping_table *table, uint64_t start, uint64_t end,
			  int protection);
// Returns the index of the first mapping that ends above `address`, or the number of mappings.
size_t mapping_table_seek(const struct mapping_table *table, uint64_t address);
