// Recognises what is left of glibc's lists of free chunks.
//
// When chunks merge, their links stay behind in memory that is later handed out. They point at
// other chunks' headers, which by then may lie inside lost blocks and make them look possible.
#pragma once

#include "tracer/inspect/scanner.h"

// Returns whether words[index] is one of the links that follow a free chunk's size. `address` is
// that of words[0].
bool may_be_chunk_link(uint64_t address, const uint64_t *words, size_t count, size_t index);
// Returns whether a chunk's header is, or was, at `address`.
bool leads_to_chunk(struct scanner *scanner, uint64_t address);
