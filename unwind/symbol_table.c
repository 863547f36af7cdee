// Locates the dynamic and the static symbol table.
#include "unwind/symbol_table.h"

#include <glib.h>

uint64_t dynamic_value(const struct elf_file *file, int64_t tag)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
	Elf64_Dyn entries[64];
	size_t count = G_N_ELEMENTS(entries);

	if (!segment)
		return 0;
	for (uint64_t at = segment->p_vaddr; count == G_N_ELEMENTS(entries);
	     at += sizeof(entries)) {
		count = elf_file_read(file, at, sizeof(entries), entries) / sizeof(*entries);
		for (size_t i = 0; i < count; i++) {
			if (entries[i].d_tag == DT_NULL)
				return 0;
			if (entries[i].d_tag == tag)
				return entries[i].d_un.d_val;
		}
	}
	return 0;
}

static bool read_word(const struct elf_file *file, uint64_t address, uint32_t *ret)
{
	return elf_file_read(file, address, sizeof(*ret), ret) == sizeof(*ret);
}

// The last symbol is the one that ends the chain of the highest bucket.
static size_t count_by_gnu_hash(const struct elf_file *file, uint64_t address)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} header;

	if (elf_file_read(file, address, sizeof(header), &header) != sizeof(header))
		return 0;
	address += sizeof(header) + header.filter_words * sizeof(uint64_t);

	size_t buckets_size = header.bucket_count * sizeof(uint32_t);
	const uint32_t *buckets = elf_file_load(file, address, buckets_size, ELF_T_WORD);
	size_t last = 0;
	uint32_t hash;

	for (size_t i = 0; buckets && i < header.bucket_count; i++)
		last = MAX(last, buckets[i]);
	if (last < header.first_symbol)
		return 0;
	address += buckets_size;
	for (; read_word(file, address + (last - header.first_symbol) * sizeof(hash), &hash);
	     last++) {
		if (hash & 1)
			return last + 1;
	}
	return 0;
}

size_t count_dynamic_symbols(const struct elf_file *file)
{
	uint64_t hash = dynamic_value(file, DT_HASH);
	uint64_t gnu_hash = dynamic_value(file, DT_GNU_HASH);
	uint32_t chain_count;

	if (hash && read_word(file, hash + sizeof(uint32_t), &chain_count))
		return chain_count;
	return gnu_hash ? count_by_gnu_hash(file, gnu_hash) : 0;
}

static struct symbol_table checked(struct symbol_table table)
{
	if (!table.symbols)
		table.count = 0;
	if (!table.strings)
		return (struct symbol_table){ 0 };
	while (table.strings_size > 0 && table.strings[table.strings_size - 1] != '\0')
		table.strings_size--;
	return table;
}

struct symbol_table symbol_table_dynamic(const struct elf_file *file)
{
	size_t count = count_dynamic_symbols(file);
	size_t strings_size = dynamic_value(file, DT_STRSZ);

	return checked((struct symbol_table){
		.symbols = elf_file_load(file, dynamic_value(file, DT_SYMTAB),
					 count * sizeof(Elf64_Sym), ELF_T_SYM),
		.count = count,
		.strings = elf_file_load(file, dynamic_value(file, DT_STRTAB), strings_size,
					 ELF_T_BYTE),
		.strings_size = strings_size,
	});
}

struct symbol_table symbol_table_static(const struct elf_file *file)
{
	if (!file)
		return (struct symbol_table){ 0 };

	Elf_Scn *section = elf_file_section(file, ".symtab");
	const Elf_Data *symbols = elf_getdata(section, NULL);

	if (!symbols || symbols->d_type != ELF_T_SYM)
		return (struct symbol_table){ 0 };

	Elf_Scn *string_section = elf_getscn(file->elf, elf64_getshdr(section)->sh_link);
	const Elf_Data *strings = elf_getdata(string_section, NULL);

	if (!strings)
		return (struct symbol_table){ 0 };
	return checked((struct symbol_table){
		.symbols = symbols->d_buf,
		.count = symbols->d_size / sizeof(Elf64_Sym),
		.local_count = elf64_getshdr(section)->sh_info,
		.strings = strings->d_buf,
		.strings_size = strings->d_size,
		.has_versions = true,
	});
}

const char *symbol_table_string(const struct symbol_table *table, uint64_t position)
{
	return position < table->strings_size ? table->strings + position : "";
}
