// How a function departs from the plain signature of its kind. The agent includes this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum call_form {
	FORM_PLAIN,
	// These fill the block.
	FORM_STRING, // It returns a new string, whose length is the size.
	FORM_WIDE_STRING,
	FORM_STRING_OR_BUFFER, // Likewise, unless its second argument is a buffer for the string.
	FORM_STRING_BY_REFERENCE, // It stores the string through its first argument, or fails.
	FORM_COPY,
	// These do not.
	FORM_UNZEROED, // It has calloc's arguments only.
	FORM_SIZE_RETURNING, // It returns the block and its capacity, as a pair.
	FORM_FREES_ON_FAILURE,
	FORM_BY_REFERENCE, // Its first argument holds the old block, and is given the new one.
	FORM_IN_PLACE, // (pointer, size): it returns the block's capacity, and never moves it.
	FORM_ARENA_FLAGS, // The argument after the size has jemalloc's flags.
	FORM_CHAIN, // (first, offset of the link): it frees a list.
	// The rest are of KIND_ARENA.
	FORM_ARENA_NEW, // It returns the arena.
	FORM_ARENA_ALIAS, // (arena): it returns another handle for the arena.
	FORM_ARENA_DEFAULT, // (arena)
	FORM_ARENA_DELETE, // (arena)
	FORM_ARENA_RESET, // (arena)
	FORM_ARENA_DESTROY, // (arena)
	FORM_MALLCTL,
	FORM_MALLCTL_BY_MIB,

	// These flags may be added to any form.
	FORM_MASK = 0x1f,
	FORM_CARVES = 0x20, // It cuts its blocks from chunks that it gets from another allocator.
	FORM_SKIPS_FIRST = 0x40, // Its arguments come after one other.
	FORM_IN_ARENA = 0x80 | FORM_SKIPS_FIRST, // That one is the arena of the new block.
};

static inline bool form_fills_block(uint8_t form)
{
	return (form & FORM_MASK) >= FORM_STRING && (form & FORM_MASK) <= FORM_COPY;
}

// An arena is a part of an allocator whose blocks can all be freed at once: an arena of jemalloc,
// a heap of mimalloc or a pool of TBB. A CALL_ARENA has the operation as its size, and the handle
// of the arena as its detail.
enum arena_operation {
	ARENA_CHOSEN, // The thread's outermost call is about this arena, unless it has chosen one.
	ARENA_CREATED,
	ARENA_ALIASED, // The handle stands for the chosen arena too.
	ARENA_MADE_DEFAULT, // The thread's calls that choose no arena use this one.
	ARENA_DELETED, // Its blocks outlive it.
	ARENA_RESET, // It outlives its blocks.
	ARENA_DESTROYED,
	ARENA_UNCHANGED, // The call has ended without a block, and its choice with it.
};

struct arena_change {
	enum arena_operation operation;
	uint64_t handle;
};
