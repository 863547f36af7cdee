// Which regions of the code cache hold this address space's code.
#pragma once

#include "tracer/supervisor/process/state.h"
#include "tracer/supervisor/translate/region.h"
#include "tracer/supervisor/translate/unit.h"

// Returns a copy of `parent`, or empty if that is NULL.
struct regions *regions_create(const struct regions *parent);
void regions_destroy(struct regions *regions);

// Returns the region of the code at `pc`, made valid for the agent. Returns NULL if nothing can run
// there.
struct region *regions_find(struct space *space, const struct translator *translator, uint64_t pc);
// Returns how many bytes of the cache the process could still run.
uint64_t regions_live_code(struct space *space);

// A system call has changed these mappings. Returns true if threads may be running void
// translations.
// `protection` is what mprotect() has given them, or negative after any other call.
bool regions_remapped(struct space *space, uint64_t start, uint64_t end, int protection);
void regions_unload(struct space *space, uint64_t start, uint64_t end);
void regions_drop_all(struct space *space);

// Tell the agent which mappings it must report changes to, and which regions it may enter.
void regions_publish_code(struct space *space);
void regions_publish_code_within(struct space *space, struct range range);
void regions_publish_valid(struct space *space);
