// Indexes units, and then each unit's functions, by address. libdw's own searches are linear, need
// .debug_aranges, which clang omits, and miss most code of LTO builds, Rust and split DWARF.
#include "unwind/source_index.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "unwind/debug_file.h"
#include "unwind/debug_info.h"
#include "unwind/module_private.h"
#include "unwind/range_index.h"

enum { MAX_NESTING = 512 };

struct compile_unit {
	Dwarf_Die die; // With split DWARF this is the skeleton, which has the line table.
	GArray *functions; // This range index of Dwarf_Die is NULL until it is needed.
	bool searched_everywhere;
};

struct source_index {
	struct module *module;
	struct debug_info *info;
	struct debug_info *shared_info;
	GArray *unit_ranges;
	GPtrArray *units;
	GPtrArray *function_dies;
	GHashTable *full_paths; // The key is the address of libdw's name for the file.
};

static void add_ranges(const struct module *module, GArray *ranges, Dwarf_Die *die,
		       const void *value)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		// Linkers move the code that they discard to address 0, 1 or -1.
		if (start > 1 && start < end && module_code_end(module, start))
			range_index_add(ranges, start, end, value);
	}
}

static void unit_destroy(void *pointer)
{
	struct compile_unit *unit = pointer;

	g_clear_pointer(&unit->functions, g_array_unref);
	g_free(unit);
}

static void index_units(struct source_index *index)
{
	Dwarf_CU *cursor = NULL;
	Dwarf_Die die;

	while (dwarf_get_units(index->info->dwarf, cursor, &cursor, NULL, NULL, &die, NULL) == 0) {
		// A unit of an unknown version has no entry.
		if (!die.addr)
			continue;

		struct compile_unit *unit = g_new0(struct compile_unit, 1);

		unit->die = die;
		g_ptr_array_add(index->units, unit);
		add_ranges(index->module, index->unit_ranges, &unit->die, unit);
	}
	range_index_sort(index->unit_ranges);
}

static void attach_shared_info(struct source_index *index, enum debug_use use)
{
	const char *name;
	const void *bytes;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(index->info->dwarf, &name, &bytes);

	if (size <= 0)
		return;

	g_autofree char *build_id = format_build_id(bytes, size);
	struct elf_file *file =
		debug_file_find_shared(index->module, name, build_id)
			?: debug_file_download(index->module, SHARED_DEBUG_FILE, build_id);

	index->shared_info = debug_info_open(file, use);
	elf_file_close(file);
	if (index->shared_info)
		dwarf_setalt(index->info->dwarf, index->shared_info->dwarf);
}

static struct debug_info *open_info(struct module *module, enum debug_use use)
{
	struct debug_info *info = debug_info_open(module->file, use);

	if (info)
		return info;
	if (!module_debug_file(module))
		module->debug_file = debug_file_download(module, OWN_DEBUG_FILE, module->build_id);
	return debug_info_open(module->debug_file, use);
}

struct source_index *source_index_create(struct module *module, enum debug_use use)
{
	struct debug_info *info = open_info(module, use);

	if (!info)
		return NULL;

	struct source_index *index = g_new0(struct source_index, 1);

	index->module = module;
	index->info = info;
	index->unit_ranges = range_index_create();
	index->units = g_ptr_array_new_with_free_func(unit_destroy);
	index->function_dies = g_ptr_array_new_with_free_func(g_free);
	index->full_paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	attach_shared_info(index, use);
	if (module->awaited)
		g_clear_pointer(&index, source_index_destroy);
	else
		index_units(index);
	return index;
}

void source_index_destroy(struct source_index *index)
{
	if (!index)
		return;
	g_hash_table_unref(index->full_paths);
	g_ptr_array_unref(index->function_dies);
	g_ptr_array_unref(index->units);
	g_array_unref(index->unit_ranges);
	debug_info_close(index->info);
	debug_info_close(index->shared_info);
	g_free(index);
}

// A walk visits the entries below a root in the order of the file. It only moves forward, so
// damaged sibling links cannot make it go round.
struct tree_walk {
	Dwarf_Die path[MAX_NESTING]; // The root comes first.
	size_t depth;
};

static Dwarf_Die *walk_next(struct tree_walk *walk, bool descend)
{
	Dwarf_Die *die = &walk->path[walk->depth];
	const char *position = die->addr;

	if (descend && walk->depth + 1 < MAX_NESTING && dwarf_child(die, die + 1) == 0)
		return &walk->path[++walk->depth];
	for (; walk->depth > 0; walk->depth--, die--) {
		if (dwarf_siblingof(die, die) == 0 && (const char *)die->addr > position)
			return die;
	}
	return NULL;
}

static Dwarf_Die *walk_begin(struct tree_walk *walk, const Dwarf_Die *root)
{
	walk->path[0] = *root;
	walk->depth = 0;
	return walk_next(walk, true);
}

static void index_functions(struct source_index *index, struct compile_unit *unit, bool everywhere)
{
	struct tree_walk walk;
	Dwarf_Die split = { 0 };
	uint8_t type = 0;

	g_clear_pointer(&unit->functions, g_array_unref);
	unit->functions = range_index_create();
	unit->searched_everywhere = everywhere;
	dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	for (Dwarf_Die *die =
		     walk_begin(&walk, type == DW_UT_skeleton && split.addr ? &split : &unit->die);
	     die;) {
		int tag = dwarf_tag(die);

		if (tag == DW_TAG_subprogram &&
		    (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges))) {
			Dwarf_Die *copy = g_memdup2(die, sizeof(*die));

			g_ptr_array_add(index->function_dies, copy);
			add_ranges(index->module, unit->functions, copy, copy);
		}
		die = walk_next(&walk, everywhere || tag == DW_TAG_namespace);
	}
	range_index_sort(unit->functions);
}

// Most functions are at the top of their unit or of a namespace, and most entries are not.
static const Dwarf_Die *find_function(struct source_index *index, struct compile_unit *unit,
				      uint64_t offset)
{
	if (!unit->functions)
		index_functions(index, unit, false);
	if (!unit->searched_everywhere && !range_index_find(unit->functions, offset))
		index_functions(index, unit, true);

	const struct indexed_range *range = range_index_find(unit->functions, offset);

	return range ? range->value : NULL;
}

bool source_index_function(struct source_index *index, uint64_t offset, Dwarf_Die *ret)
{
	const struct indexed_range *range = range_index_find(index->unit_ranges, offset);
	const Dwarf_Die *function =
		range ? find_function(index, (struct compile_unit *)range->value, offset) : NULL;

	if (function)
		*ret = *function;
	return function;
}

// Writes `function` and the inlined calls in it that hold `offset`, outermost first.
static size_t find_scopes(const Dwarf_Die *function, uint64_t offset,
			  Dwarf_Die ret[MAX_INLINE_DEPTH])
{
	struct tree_walk walk;
	size_t count = 0;

	ret[count++] = *function;
	for (Dwarf_Die *die = walk_begin(&walk, function); die && count < MAX_INLINE_DEPTH;) {
		int tag = dwarf_tag(die);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(die, offset) > 0) {
			ret[count] = *die;
			die = walk_begin(&walk, &ret[count++]);
		} else {
			// A block's own ranges do not always cover those of the calls in it.
			die = walk_next(&walk, tag == DW_TAG_lexical_block);
		}
	}
	return count;
}

static const char *string_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *ret)
{
	Dwarf_Attribute attribute;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), ret) == 0;
}

// In C, a linkage name is an internal alias, such as glibc's __GI_strdup.
static const char *function_name(Dwarf_Die *die)
{
	const char *name = string_attribute(die, DW_AT_linkage_name)
				   ?: string_attribute(die, DW_AT_MIPS_linkage_name);

	if (name && (g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")))
		return name;
	return string_attribute(die, DW_AT_name) ?: name;
}

static const char *full_path(struct source_index *index, struct compile_unit *unit,
			     const char *name)
{
	if (!name || g_path_is_absolute(name))
		return name;

	char *path = g_hash_table_lookup(index->full_paths, name);

	if (path)
		return path;

	const char *directory = string_attribute(&unit->die, DW_AT_comp_dir);

	if (!directory || !g_path_is_absolute(directory))
		return name;
	path = g_build_filename(directory, g_str_has_prefix(name, "./") ? name + 2 : name, NULL);
	g_hash_table_insert(index->full_paths, (void *)name, path);
	return path;
}

static struct location instruction_location(struct source_index *index, struct compile_unit *unit,
					    uint64_t offset)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, offset);
	int line = 0;

	dwarf_lineno(row, &line);
	return (struct location){
		.file = full_path(index, unit, dwarf_linesrc(row, NULL, NULL)),
		.line = line,
	};
}

static struct location call_location(struct source_index *index, struct compile_unit *unit,
				     Dwarf_Die *call)
{
	struct location location = { 0 };
	Dwarf_Files *files;
	Dwarf_Word number;

	if (number_attribute(call, DW_AT_call_file, &number) &&
	    dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
		location.file = full_path(index, unit, dwarf_filesrc(files, number, NULL, NULL));
	if (number_attribute(call, DW_AT_call_line, &number))
		location.line = number;
	return location;
}

size_t source_index_find(struct source_index *index, uint64_t offset,
			 struct location ret[MAX_INLINE_DEPTH])
{
	const struct indexed_range *range = range_index_find(index->unit_ranges, offset);

	if (!range)
		return 0;

	struct compile_unit *unit = (struct compile_unit *)range->value;
	const Dwarf_Die *function = find_function(index, unit, offset);

	ret[0] = instruction_location(index, unit, offset);
	if (!function)
		return 1;

	Dwarf_Die scopes[MAX_INLINE_DEPTH];
	size_t count = find_scopes(function, offset, scopes);

	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *scope = &scopes[count - 1 - i];

		ret[i].linkage_name = function_name(scope);
		ret[i].inlined = scope != scopes;
		if (ret[i].inlined)
			ret[i + 1] = call_location(index, unit, scope);
	}
	return count;
}
