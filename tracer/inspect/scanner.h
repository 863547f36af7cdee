// Reads the memory of a stopped process without disturbing it. Pages that it never touched hold no
// pointers, and reading them would make them resident; reading a device could do anything.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tracer/protocol/snapshot.h"

struct scanner;

struct scanner *scanner_new(const struct snapshot *snapshot);
void scanner_free(struct scanner *scanner);
// Frees `other`, which another thread has used, and takes over its failures.
void scanner_absorb(struct scanner *scanner, struct scanner *other);

// `words` are at `address` in the process. The function must not scan.
typedef void scanner_visit(void *context, uint64_t address, const uint64_t *words, size_t count);

// Visits the aligned words that lie wholly in the range. Fastest in order of address.
void scanner_scan(struct scanner *scanner, struct range range, scanner_visit *visit, void *context);
// Returns false if the bytes cannot be read.
bool scanner_read(struct scanner *scanner, uint64_t address, void *ret, size_t size);
// Adds to a set of ranges the parts of `range` that are in RAM or in swap.
void scanner_add_touched(struct scanner *scanner, struct range range, GArray *set);

// Fails if the process went away or none of its memory could be read: the scans missed pointers.
bool scanner_check(const struct scanner *scanner, GError **error);

// Returns NULL if there is none.
const struct mapping *snapshot_mapping_at(const struct snapshot *snapshot, uint64_t address);
// `mapping` may be NULL.
bool is_break_heap(const struct mapping *mapping);
// Returns whether it is the kind of memory that an allocator maps.
bool is_private_anonymous(const struct mapping *mapping);
