// Recognises the layouts in which a pointer into a block's middle is the one that owns it.
#include "tracer/command/leaks/interior.h"

#include <sys/mman.h>

enum { WORD = sizeof(uint64_t), STRING_HEADER_SIZE = 3 * WORD, VTABLE_ENTRIES_CHECKED = 2 };
enum { TREE_NODE_SIZE = 3 * WORD, SDS_TYPE_BITS = 3 };

// A table of virtual functions is constant data of a module.
static bool may_be_vtable(const struct snapshot *snapshot, uint64_t address)
{
	if (address % WORD || address < HEAP_PAGE_SIZE)
		return false;
	const struct mapping *mapping = snapshot_mapping_at(snapshot, address);
	return mapping && mapping->inode && !mapping->shared;
}

// An sds string follows its length and its capacity, of `width` bytes each, and a byte that tells
// the width. The capacity may be the usable size, as far as the width allows.
static bool is_sds_header(uint64_t size, uint64_t first_word, unsigned width)
{
	uint64_t largest = (UINT64_C(1) << 8 * width) - 1, room = size - 2 * width - 2;
	uint64_t length = first_word & largest, capacity = first_word >> 8 * width & largest;
	return (2 * width == WORD || (uint8_t)(first_word >> 16 * width) == g_bit_storage(width)) &&
	       length <= capacity && capacity >= MIN(room, largest) &&
	       capacity <= size + size / 2 + 2 * WORD;
}

// Returns the size of the header, or 0. The shortest is one byte with the length above the type.
static unsigned sds_header_size(uint64_t size, uint64_t first_word)
{
	for (unsigned width = 1; 2 * width <= WORD; width *= 2) {
		if (is_sds_header(size, first_word, width))
			return 2 * width + 1;
	}
	return size >= 2 && (uint8_t)first_word == (size - 2) << SDS_TYPE_BITS;
}

unsigned interior_heuristics(const struct snapshot *snapshot, const struct indexed_block *block,
			     uint64_t first_word)
{
	unsigned heuristics = may_be_vtable(snapshot, first_word) ? HEURISTIC_POLYMORPHIC : 0;
	// The element count of new[], or a length in bytes as SQLite keeps.
	if (first_word && first_word < block->size && (block->size - WORD) % first_word == 0)
		heuristics |= HEURISTIC_COUNTED;
	// The length of a std::string of the old ABI.
	if (block->size > STRING_HEADER_SIZE && first_word < block->size - STRING_HEADER_SIZE)
		heuristics |= HEURISTIC_STRING;
	return heuristics | sds_header_size(block->size, first_word) << SDS_HEADER_SHIFT;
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
		   const struct indexed_block *block, unsigned heuristics, uint64_t offset)
{
	if (heuristics & HEURISTIC_COUNTED && offset == WORD)
		return true;
	// glibc's tsearch(), which setenv() uses, keeps a node's colour in a pointer's lowest bit.
	if (offset == 1 && block->size == TREE_NODE_SIZE)
		return true;
	// A block of less than a word is not scanned.
	uint64_t bytes = 0;
	if (block->size < WORD && !heuristics &&
	    scanner_read(scanner, block->address, &bytes, block->size))
		heuristics = sds_header_size(block->size, bytes) << SDS_HEADER_SHIFT;
	if (offset == heuristics >> SDS_HEADER_SHIFT)
		return true;
	uint64_t capacity;
	if (heuristics & HEURISTIC_STRING && offset == STRING_HEADER_SIZE &&
	    scanner_read(scanner, block->address + WORD, &capacity, sizeof(capacity)) &&
	    capacity == block->size - STRING_HEADER_SIZE - 1)
		return true;
	// A second base class.
	return heuristics & HEURISTIC_POLYMORPHIC && offset % WORD == 0 &&
	       points_to_vtable(snapshot, scanner, block->address + offset) &&
	       points_to_vtable(snapshot, scanner, block->address);
}
