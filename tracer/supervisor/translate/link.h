// Aims a unit's jumps and calls, and makes its code known to the agent and to other units.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// Emits a jump to the agent, which looks `tagged_pc` up or asks for it.
void emit_lookup(struct unit *unit, uint64_t tagged_pc);

// Call once all nodes are emitted. Threads may enter the unit from then on.
void link_unit(struct unit *unit);
// For code that is translated already, but that only direct jumps lead to. Returns its offset.
uint32_t link_entry(struct unit *unit, uint64_t tagged_pc, uint32_t label);
