// The layouts of structures, and the pointers in them, from DWARF's types.
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

#include "unwind/accessed_type.h"

// A place that lies `offset` bytes into an object of `type`, or into an array of such.
struct typed_place {
	Dwarf_Die type;
	int64_t offset;
};

// Gives the type of a variable, a member or a function's result, without typedefs and qualifiers.
bool type_of(Dwarf_Die *die, Dwarf_Die *ret);
uint64_t type_size(Dwarf_Die *type);
// Returns the size of the structure that the type is, or is an array of; otherwise 0.
uint64_t structure_size(Dwarf_Die *type);
// Gives what the pointer at `place` points to. Returns false if there is no pointer there.
bool follow_pointer(struct typed_place place, struct typed_place *ret);

// Takes a type that has a structure_size(). The names are kept in `strings`.
struct structure *structure_read(Dwarf_Die *type, GStringChunk *strings);
void structure_free(struct structure *structure);
