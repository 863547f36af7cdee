// Reads the symbol tables of an ELF file.
#pragma once

#include "unwind/elf_file.h"

// A table borrows from the file. One that is missing or damaged is empty.
struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	size_t local_count; // Only a static table has this.
	const char *strings; // They end with a null byte.
	size_t strings_size;
	bool has_versions; // A name may end in "@VERSION".
};

// Finds the table as the loader does, so that section headers are not needed.
struct symbol_table symbol_table_dynamic(const struct elf_file *file);
// `file` may be NULL.
struct symbol_table symbol_table_static(const struct elf_file *file);
// Counts the symbols without reading them.
size_t count_dynamic_symbols(const struct elf_file *file);

// Returns "" if `position` is outside the table.
const char *symbol_table_string(const struct symbol_table *table, uint64_t position);

// Returns the value of an entry of the dynamic segment, or 0.
uint64_t dynamic_value(const struct elf_file *file, int64_t tag);
