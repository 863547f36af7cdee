// Reads a module's call frame information (CFI) from .eh_frame, or else from .debug_frame.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind/module.h"
#include "unwind/unwind_rule.h"

struct cfi;

// The result borrows `module`.
struct cfi *cfi_create(struct module *module);
void cfi_destroy(struct cfi *cfi);

// Gives the rule while the instruction at `offset` runs. Returns false if no entry covers it.
bool cfi_rule(struct cfi *cfi, uint64_t offset, struct unwind_rule *ret);

// Tells from the bytes of an entry in .eh_frame, far faster than cfi_rule(), that it covers
// `offset` and finds every frame from rsp.
bool cfi_is_plain(struct cfi *cfi, uint64_t offset);
// Returns the offset of the entry in .eh_frame that covers `offset`, or 0.
uint64_t cfi_entry_at(struct cfi *cfi, uint64_t offset);

// The bounds run from the last .eh_frame entry that begins at or before `offset` to the next.
struct function_bounds cfi_bounds_at(const struct cfi *cfi, uint64_t offset);
