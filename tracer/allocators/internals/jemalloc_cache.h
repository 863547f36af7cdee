// Recognises the cache through which each thread finds jemalloc's tables.
//
// It lies in TLS, which is a root, and its keys are addresses rounded down to 1 GiB or 128 MiB. A
// block that lies on such an address would never be lost. It is known by its layout, since jemalloc
// may be linked into the program and stripped.
#pragma once

#include "tracer/inspect/scanner.h"

enum { JEMALLOC_KEY_ALIGNMENT = 1 << 27 };

// Returns whether the word at `address` is one of its keys.
bool is_jemalloc_key(const struct snapshot *snapshot, struct scanner *scanner, uint64_t address);
