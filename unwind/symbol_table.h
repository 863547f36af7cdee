// The symbol tables of an ELF file.
#pragma once

#include "unwind/elf_file.h"

// Borrows from the file. A table that is missing or damaged is empty.
struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	size_t local_count; // Of a static table.
	const char *strings; // Ends with a null byte.
	size_t strings_size;
	bool has_versions; // A name may end in "@VERSION".
};

// Found as the loader finds it, so that section headers are not needed.
struct symbol_table symbol_table_dynamic(const struct elf_file *file);
// `file` may be NULL.
struct symbol_table symbol_table_static(const struct elf_file *file);
// Without reading them.
size_t count_dynamic_symbols(const struct elf_file *file);

// "" if `position` is outside the table.
const char *symbol_table_string(const struct symbol_table *table, uint64_t position);

// The value of an entry of the dynamic segment, or 0.
uint64_t dynamic_value(const struct elf_file *file, int64_t tag);
