// Finds where the program's flags are dead, so that counting code need not save them.
//
// Compiled code passes no flags through a call or a return. Hand-written code may: it is known by
// its lack of unwind information, or by reading the flags just after a call or an entry.
#pragma once

#include "tracer/supervisor/translate/unit.h"

// Call once the unit is discovered.
void find_flag_returners(struct unit *unit);

// Returns whether the flags may still be needed as `node` begins.
bool flags_are_live(const struct unit *unit, const struct node *node);
// Returns whether an indirect jump, call or return must leave them alone. This is stricter, since
// it is asked of all code: a return keeps them unless they are certain to be meaningless.
bool transfer_keeps_flags(const struct unit *unit, const struct node *node);
