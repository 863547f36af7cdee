// Which blocks lie in which arena, so that they can end with it; see call_form.h.
//
// A free need not be told: an address stays in its arena until it is allocated again.
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tracer/command/heap/catalog.h"
#include "tracer/protocol/call_form.h"

struct arenas;

struct arenas *arenas_new(const struct catalog *catalog);
void arenas_free(struct arenas *arenas);

// Applies a CALL_ARENA of a function of `module`. Returns the addresses whose blocks it has freed,
// if they were still live, or NULL. The caller releases the array.
GArray *arenas_apply(struct arenas *arenas, const struct call *call, uint32_t module);

// An outermost call of `allocator` has ended, with a new block if it has a result.
void arenas_note_call(struct arenas *arenas, const struct call *call, uint32_t allocator,
		      const GArray *hooked);
