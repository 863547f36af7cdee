#include "tracer/command/leaks/interior.h"

#include <sys/mman.h>

enum { WORD = sizeof(uint64_t), STRING_HEADER_SIZE = 3 * WORD, VTABLE_ENTRIES_CHECKED = 2 };

// A table of virtual functions is constant data of a module.
static bool may_be_vtable(const struct snapshot *snapshot, uint64_t address)
{
	if (address % WORD || address < HEAP_PAGE_SIZE)
		return false;
	const struct mapping *mapping = snapshot_mapping_at(snapshot, address);
	return mapping && mapping->inode && !mapping->shared;
}

unsigned interior_shapes(const struct snapshot *snapshot, const struct indexed_block *block,
			 uint64_t first_word)
{
	unsigned shapes = may_be_vtable(snapshot, first_word) ? SHAPE_POLYMORPHIC : 0;
	// The element count of new[], or a length in bytes as SQLite keeps.
	if (first_word && first_word < block->size && (block->size - WORD) % first_word == 0)
		shapes |= SHAPE_COUNTED;
	// The length of a std::string of the old ABI.
	if (block->size > STRING_HEADER_SIZE && first_word < block->size - STRING_HEADER_SIZE)
		shapes |= SHAPE_STRING;
	return shapes;
}

static bool points_to_vtable(const struct snapshot *snapshot, struct scanner *scanner,
			     uint64_t address)
{
	uint64_t vtable;
	uint64_t functions[VTABLE_ENTRIES_CHECKED];
	if (!scanner_read(scanner, address, &vtable, sizeof(vtable)) ||
	    !may_be_vtable(snapshot, vtable) ||
	    !scanner_read(scanner, vtable, functions, sizeof(functions)))
		return false;
	for (size_t i = 0; i < VTABLE_ENTRIES_CHECKED; i++) {
		const struct mapping *code = snapshot_mapping_at(snapshot, functions[i]);
		if (code && code->protection & PROT_EXEC)
			return true;
	}
	return false;
}

bool interior_owns(const struct snapshot *snapshot, struct scanner *scanner,
		   const struct indexed_block *block, unsigned shapes, uint64_t offset)
{
	if (shapes & SHAPE_COUNTED && offset == WORD)
		return true;
	uint64_t capacity;
	if (shapes & SHAPE_STRING && offset == STRING_HEADER_SIZE &&
	    scanner_read(scanner, block->address + WORD, &capacity, sizeof(capacity)) &&
	    capacity == block->size - STRING_HEADER_SIZE - 1)
		return true;
	// A second base class.
	return shapes & SHAPE_POLYMORPHIC && offset % WORD == 0 &&
	       points_to_vtable(snapshot, scanner, block->address + offset) &&
	       points_to_vtable(snapshot, scanner, block->address);
}
