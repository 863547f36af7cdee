// The shorthand in which the descriptions are written.
#pragma once

#include "tracer/allocators/descriptions.h"

// An entry point is written as (symbol, kind) or (symbol, kind, form).
// clang-format off
#define LIST(...) (const char *const[]){ __VA_ARGS__, NULL }
#define C(symbol, ...) { symbol, .family = FAMILY_MALLOC, .kind = __VA_ARGS__ }
#define NEW(symbol, ...) { symbol, .family = FAMILY_NEW, .kind = __VA_ARGS__ }
#define NEW_ARRAY(symbol, ...) { symbol, .family = FAMILY_NEW_ARRAY, .kind = __VA_ARGS__ }
#define ANY(symbol, ...) { symbol, .family = FAMILY_ANY, .kind = __VA_ARGS__ }
#define ARENA(symbol, form) ANY(symbol, KIND_ARENA, form)
// clang-format on
