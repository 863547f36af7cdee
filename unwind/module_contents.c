// Reads a module's segments and dynamic relocations.
#include "unwind/module_contents.h"

#include <string.h>

#include "unwind/module_private.h"

bool module_is_program(const struct module *module)
{
	return module->file->header->e_type == ET_EXEC ||
	       elf_file_segment(module->file, PT_INTERP) ||
	       dynamic_value(module->file, DT_FLAGS_1) & DF_1_PIE;
}

bool module_is_writable(const struct module *module, uint64_t offset)
{
	for (size_t i = 0; i < module->file->segment_count; i++) {
		const Elf64_Phdr *segment = &module->file->segments[i];
		if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
			return segment->p_flags & PF_W;
	}
	return false;
}

static bool has_word(const struct elf_file *file, const Elf64_Phdr *segment, uint64_t value)
{
	uint64_t words[1024];
	uint64_t at = segment->p_vaddr + -segment->p_vaddr % sizeof(*words);
	for (size_t count = 1; count && at - segment->p_vaddr < segment->p_filesz;
	     at += count * sizeof(*words)) {
		count = elf_file_read(file, at, sizeof(words), words) / sizeof(*words);
		for (size_t i = 0; i < count; i++) {
			if (words[i] == value)
				return true;
		}
	}
	return false;
}

bool module_holds_address(const struct module *module, uint64_t offset)
{
	const struct elf_file *file = module->file;
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_X) &&
		    has_word(file, segment, offset))
			return true;
	}
	return false;
}

bool module_imports(struct module *module, const char *name)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	const struct symbol_table *table = module_dynamic_symbols(module);
	for (size_t i = 0; i < table->count; i++) {
		if (table->symbols[i].st_shndx == SHN_UNDEF &&
		    g_str_equal(symbol_table_string(table, table->symbols[i].st_name), name))
			return true;
	}
	return false;
}

static void add_slots(struct module *module, int64_t start_tag, int64_t size_tag, GHashTable *slots)
{
	const struct symbol_table *table = module_dynamic_symbols(module);
	size_t size = dynamic_value(module->file, size_tag);
	const Elf64_Rela *all = elf_file_load(module->file, dynamic_value(module->file, start_tag),
					      size, ELF_T_RELA);
	for (size_t i = 0; all && i < size / sizeof(*all); i++) {
		size_t type = ELF64_R_TYPE(all[i].r_info), index = ELF64_R_SYM(all[i].r_info);
		if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
		    index >= table->count)
			continue;
		const Elf64_Sym *entry = &table->symbols[index];
		struct symbol symbol = { symbol_table_string(table, entry->st_name),
					 .offset = entry->st_shndx == SHN_UNDEF ? 0
										: entry->st_value };
		g_hash_table_insert(slots, GSIZE_TO_POINTER(all[i].r_offset),
				    g_memdup2(&symbol, sizeof(symbol)));
	}
}

GHashTable *module_slots(struct module *module)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	GHashTable *slots = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	add_slots(module, DT_JMPREL, DT_PLTRELSZ, slots);
	add_slots(module, DT_RELA, DT_RELASZ, slots);
	return slots;
}
