// Opens and closes a module, and reads its identity and its symbols.
#include "unwind/module_private.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "unwind/cfi.h"
#include "unwind/debug_file.h"
#include "unwind/stack_effect.h"

struct module *module_open(int fd, const char *path, int root_fd)
{
	struct elf_file *file = elf_file_open(fd);

	if (!file)
		return NULL;

	struct module *module = g_new0(struct module, 1);

	g_atomic_ref_count_init(&module->references);
	g_rec_mutex_init(&module->lock);
	module->file = file;
	module->path = g_strdup(path);
	module->build_id = elf_file_build_id(file);
	module->root_fd = root_fd < 0 ? -1 : fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	module->strings = g_string_chunk_new(4096);
	return module;
}

struct module *module_ref(struct module *module)
{
	g_atomic_ref_count_inc(&module->references);
	return module;
}

void module_unref(struct module *module)
{
	if (!module || !g_atomic_ref_count_dec(&module->references))
		return;
	type_finder_destroy(module->type_finder);
	symbolizer_destroy(module->symbolizer);
	for (size_t i = 0; i < DOWNLOADED_FILE_COUNT; i++)
		download_release(module->downloads[i]);
	g_clear_pointer(&module->unwind_rules, g_hash_table_unref);
	stack_effects_destroy(module->stack_effects);
	cfi_destroy(module->cfi);
	elf_file_close(module->mini_debug_file);
	elf_file_close(module->debug_file);
	elf_file_close(module->file);
	if (module->root_fd >= 0)
		close(module->root_fd);
	g_string_chunk_free(module->strings);
	g_free(module->build_id);
	g_free(module->path);
	g_rec_mutex_clear(&module->lock);
	g_free(module);
}

int module_fd(const struct module *module)
{
	return module->file->fd;
}

const char *module_path(const struct module *module)
{
	return module->path;
}

const char *module_build_id(const struct module *module)
{
	return module->build_id;
}

const struct symbol_table *module_dynamic_symbols(struct module *module)
{
	if (!module->has_read_dynamic_symbols)
		module->dynamic_symbols = symbol_table_dynamic(module->file);
	module->has_read_dynamic_symbols = true;
	return &module->dynamic_symbols;
}

const char *module_soname(const struct module *module)
{
	uint64_t position = dynamic_value(module->file, DT_SONAME);

	// Reading on first use changes nothing that a caller can see.
	return position ? symbol_table_string(module_dynamic_symbols((struct module *)module),
					      position)
			: "";
}

bool module_has_section(const struct module *module, const char *name)
{
	return elf_file_section(module->file, name) != NULL;
}

// The section may be huge, so it is read in steps and not kept.
bool module_is_plt(const struct module *module, uint64_t offset)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got" };
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const Elf64_Shdr *header = elf64_getshdr(elf_file_section(module->file, names[i]));
		if (header && offset - header->sh_addr < header->sh_size)
			return true;
	}
	return false;
}

bool module_has_constant(const struct module *module, const char *text)
{
	enum { STEP = 64 << 10 };
	const Elf64_Shdr *section = elf64_getshdr(elf_file_section(module->file, ".rodata"));
	size_t length = strlen(text), size = STEP + length;
	g_autofree char *part = g_malloc(size);

	for (uint64_t at = 0; section && at < section->sh_size; at += STEP) {
		size_t count = module_read(module, section->sh_addr + at, part,
					   MIN(size, section->sh_size - at));

		if (!count || memmem(part, count, text, length))
			return count;
	}
	return false;
}

uint64_t module_constructor(const struct module *module, size_t index)
{
	const Elf64_Shdr *array = elf64_getshdr(elf_file_section(module->file, ".init_array"));
	uint64_t offset = 0;

	if (array && index < array->sh_size / sizeof(offset))
		elf_file_read(module->file, array->sh_addr + index * sizeof(offset), sizeof(offset),
			      &offset);
	return module_code_end(module, offset) ? offset : 0;
}

size_t module_read(const struct module *module, uint64_t offset, void *buffer, size_t size)
{
	return elf_file_read(module->file, offset, size, buffer);
}

uint64_t module_code_start(const struct module *module, uint64_t offset)
{
	return module_code_end(module, offset) ? elf_file_segment_at(module->file, offset)->p_vaddr
					       : 0;
}

uint64_t module_code_end(const struct module *module, uint64_t offset)
{
	const Elf64_Phdr *segment = elf_file_segment_at(module->file, offset);

	return segment && (segment->p_flags & PF_X) ? segment->p_vaddr + segment->p_filesz : 0;
}

struct elf_file *module_debug_file(struct module *module)
{
	if (!module->has_sought_debug_file)
		module->debug_file = debug_file_find(module);
	module->has_sought_debug_file = true;
	return module->debug_file;
}

static struct elf_file *mini_debug_file(struct module *module)
{
	if (!module->has_sought_mini_debug_file)
		module->mini_debug_file = debug_file_unpack_mini(module->file);
	module->has_sought_mini_debug_file = true;
	return module->mini_debug_file;
}

enum { NAMES_AHEAD = 16 };

struct symbol_visitor {
	void (*visit)(const struct symbol *symbol, void *context);
	void *context;
	unsigned types; // It has one bit for each STT_ constant.
};

static const char *without_version(struct module *module, const char *name)
{
	const char *version = strchr(name, '@');

	return version ? g_string_chunk_insert_len(module->strings, name, version - name) : name;
}

static void visit_table(struct module *module, struct symbol_table table,
			const struct symbol_visitor *visitor)
{
	for (size_t i = 0; i < table.count; i++) {
		const Elf64_Sym *entry = &table.symbols[i];

		// Names lie in no order, and those of a large program do not fit in the cache.
		if (i + NAMES_AHEAD < table.count)
			__builtin_prefetch(symbol_table_string(&table, entry[NAMES_AHEAD].st_name));
		if (!(visitor->types & 1U << ELF64_ST_TYPE(entry->st_info)) ||
		    entry->st_shndx == SHN_UNDEF ||
		    (visitor->types & 1U << STT_FUNC && !module_code_end(module, entry->st_value)))
			continue;

		const char *name = symbol_table_string(&table, entry->st_name);
		struct symbol symbol = {
			.name = table.has_versions ? without_version(module, name) : name,
			.offset = entry->st_value,
			.size = entry->st_size,
			.global = ELF64_ST_BIND(entry->st_info) != STB_LOCAL,
			.is_resolver = ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC,
			.is_thread_local = ELF64_ST_TYPE(entry->st_info) == STT_TLS,
		};

		if (*symbol.name)
			visitor->visit(&symbol, visitor->context);
	}
}

// A static table does, unless it was stripped to some chosen names. The linker adds a few dynamic
// ones.
static bool repeats_dynamic_symbols(const struct elf_file *file, struct symbol_table table)
{
	return table.count > table.local_count &&
	       100 * (table.count - table.local_count) >= 99 * count_dynamic_symbols(file);
}

static void visit_tables(struct module *module, bool thorough, const struct symbol_visitor *visitor)
{
	struct symbol_table all = symbol_table_static(module->file);

	if (!repeats_dynamic_symbols(module->file, all))
		visit_table(module, *module_dynamic_symbols(module), visitor);
	visit_table(module, all, visitor);
	if (!thorough)
		return;

	struct symbol_table separate = symbol_table_static(module_debug_file(module));

	if (separate.count == 0)
		separate = symbol_table_static(mini_debug_file(module));
	visit_table(module, separate, visitor);
}

void module_each_function(struct module *module, bool thorough,
			  void (*visit)(const struct symbol *symbol, void *context), void *context)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);

	visit_tables(module, thorough, &(struct symbol_visitor){ visit, context, 1U << STT_FUNC });
}

void module_each_function_or_resolver(struct module *module, bool thorough,
				      void (*visit)(const struct symbol *symbol, void *context),
				      void *context)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	unsigned types = 1U << STT_FUNC | 1U << STT_GNU_IFUNC;

	visit_tables(module, thorough, &(struct symbol_visitor){ visit, context, types });
}

void module_each_variable(struct module *module, bool thorough,
			  void (*visit)(const struct symbol *symbol, void *context), void *context)
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	unsigned types = 1U << STT_OBJECT | 1U << STT_TLS;

	visit_tables(module, thorough, &(struct symbol_visitor){ visit, context, types });
}

bool module_imports_any(struct module *module, bool (*matches)(const char *name))
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);
	const struct symbol_table *table = module_dynamic_symbols(module);

	for (size_t i = 0; i < table->count; i++) {
		const Elf64_Sym *entry = &table->symbols[i];
		if (entry->st_shndx == SHN_UNDEF &&
		    matches(symbol_table_string(table, entry->st_name)))
			return true;
	}
	return false;
}

uint64_t module_thread_local_size(const struct module *module)
{
	const Elf64_Phdr *segment = elf_file_segment(module->file, PT_TLS);

	if (!segment)
		return 0;
	return segment->p_memsz + -(segment->p_vaddr + segment->p_memsz) % MAX(segment->p_align, 1);
}

void module_each_code_symbol(struct module *module,
			     void (*visit)(const struct symbol *symbol, void *context),
			     void *context)
{
	unsigned types = 1U << STT_FUNC | 1U << STT_GNU_IFUNC | 1U << STT_NOTYPE;

	visit_tables(module, true, &(struct symbol_visitor){ visit, context, types });
}
