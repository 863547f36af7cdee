// A module's call frame information: .eh_frame, or else .debug_frame.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind/module.h"
#include "unwind/unwind_rule.h"

struct cfi;

// Borrows `module`.
struct cfi *cfi_create(struct module *module);
void cfi_destroy(struct cfi *cfi);

// The rule while the instruction at `offset` runs. False if no entry covers it.
bool cfi_rule(struct cfi *cfi, uint64_t offset, struct unwind_rule *ret);

// The offset of the entry in .eh_frame that covers `offset`, or 0.
uint64_t cfi_entry_at(struct cfi *cfi, uint64_t offset);

// From the last entry in .eh_frame that begins at or before `offset`, up to the next.
struct function_bounds cfi_bounds_at(const struct cfi *cfi, uint64_t offset);
