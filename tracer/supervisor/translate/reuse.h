// Lets the translations of a module serve again: when a process loads it once more at the same
// address, and at any address in a later process that takes over the cache.
//
// A copy depends on the place of its original only through 64-bit constants. So each of those is
// noted as it is emitted, and all are adjusted when the module has moved. An emitter must put
// nothing else into the code that derives from an original address.
#pragma once

#include "tracer/base/ranges.h"
#include "tracer/supervisor/translate/unit.h"

// Makes a new region of a module's fixed code the one that reuse_region() finds.
void reuse_offer(const struct translator *translator, struct region *region);
// Call these before and after each translation, and the last once its recovery records are stored.
void reuse_begin_unit(const struct unit *unit);
void reuse_note_hook(const struct unit *unit, const struct node *node);
void reuse_end_unit(const struct unit *unit);

// Returns a new reference to a region that no process uses, and that now stands for `span` of the
// module that has this bias. Returns NULL unless there is one for the very same bytes.
struct region *reuse_region(const struct translator *translator, uint32_t module_id, uint64_t bias,
			    struct range span);

// Call when the cache's last process has ended, before cache_move_to(). Returns how many bytes of
// what that process ran could serve the next.
uint64_t reuse_retire(struct cache *cache);
