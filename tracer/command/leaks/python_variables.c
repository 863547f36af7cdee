// Finds the module objects by their type, and reads their dictionaries. Every object is checked by
// its type, so an interpreter of another layout, such as a free-threaded one, yields nothing.
#include "tracer/command/leaks/python_variables.h"

#include "tracer/base/for_each.h"

// The offsets are those of md_dict, ma_keys and a string's length.
enum { WORD = sizeof(uint64_t), MODULE_DICT_AT = 16, KEYS_AT = 32, LENGTH_AT = 16 };
enum { LONGEST_NAME = 200, MOST_ENTRIES = 1 << 20 };

struct module_reader {
	const struct target *target;
	uint64_t module_type;
	uint64_t dict_type;
	uint64_t string_type;
	uint32_t version;
	GArray *modules; // Of addresses.
	struct map objects; // Those that have a name already.
	struct python_variables found;
};

static bool is_a(const struct module_reader *reader, uint64_t object, uint64_t type)
{
	return target_word(reader->target, object + PYTHON_TYPE_AT) == type &&
	       target_word(reader->target, object);
}

// Returns NULL unless the object is a short string of ASCII, whose text follows its header.
static char *read_name(const struct module_reader *reader, uint64_t object)
{
	uint64_t header[LENGTH_AT / WORD + 1], text_at = reader->version >= 0x030c0000 ? 40 : 48;
	struct scanner *scanner = reader->target->scanner;
	if (!scanner_read(scanner, object, header, sizeof(header)) ||
	    header[PYTHON_TYPE_AT / WORD] != reader->string_type ||
	    header[LENGTH_AT / WORD] > LONGEST_NAME)
		return NULL;
	size_t length = header[LENGTH_AT / WORD];
	g_autofree char *name = g_malloc0(length + 1);
	bool is_text = length && scanner_read(scanner, object + text_at, name, length) &&
		       strlen(name) == length && g_str_is_ascii(name);
	return is_text ? g_steal_pointer(&name) : NULL;
}

// The entries of a dictionary follow its header and its indexes. Each ends with a key and a value.
struct entries {
	uint64_t *words;
	size_t count;
	size_t entry_words;
};

static struct entries read_entries(const struct module_reader *reader, uint64_t keys)
{
	uint64_t header[5] = { 0 }, start;
	scanner_read(reader->target->scanner, keys, header, sizeof(header));
	struct entries entries = { .count = header[4], .entry_words = 3 };
	if (reader->version) {
		uint8_t log2_index_bytes = header[1] >> 8, has_only_strings = header[1] >> 16;
		entries = (struct entries){ NULL, header[3], has_only_strings ? 2 : 3 };
		start = 4 * WORD + (UINT64_C(1) << log2_index_bytes % 32);
	} else {
		uint64_t slots = header[1];
		start = 5 * WORD + slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
	}
	size_t size = MIN(entries.count, MOST_ENTRIES) * entries.entry_words * WORD;
	entries.words = g_malloc(size);
	if (entries.count > MOST_ENTRIES ||
	    !scanner_read(reader->target->scanner, keys + start, entries.words, size))
		entries.count = 0;
	return entries;
}

static const uint64_t *key_and_value(struct entries entries, size_t index)
{
	return entries.words + (index + 1) * entries.entry_words - 2;
}

static void add_variable(struct module_reader *reader, const char *module, const uint64_t *entry)
{
	if (map_find(&reader->objects, entry[1] / WORD) ||
	    is_a(reader, entry[1], reader->module_type))
		return;
	g_autofree char *name = read_name(reader, entry[0]);
	if (!name)
		return;
	g_autofree char *whole = g_strconcat(module, ".", name, NULL);
	struct python_variable variable = { catalog_intern(reader->target->catalog, whole),
					    entry[1] };
	g_array_append_val(reader->found.all, variable);
	map_insert(&reader->objects, entry[1] / WORD);
}

// A module's first variable is its `__name__`.
static void add_module(struct module_reader *reader, uint64_t module, bool wants_main)
{
	uint64_t dict = target_word(reader->target, module + MODULE_DICT_AT);
	if (!is_a(reader, dict, reader->dict_type))
		return;
	uint64_t keys = target_word(reader->target, dict + KEYS_AT);
	struct entries entries = read_entries(reader, keys);
	g_autofree char *name =
		entries.count ? read_name(reader, key_and_value(entries, 0)[1]) : NULL;
	if (name && g_str_equal(name, "__main__") == wants_main) {
		g_array_append_val(reader->found.tables, keys);
		for (size_t i = 0; i < entries.count; i++)
			add_variable(reader, name, key_and_value(entries, i));
	}
	g_free(entries.words);
}

static void note_modules(void *context, uint64_t address, const uint64_t *words, size_t count)
{
	struct module_reader *reader = context;
	for (size_t i = 0; i < count; i++) {
		if (words[i] == reader->module_type)
			g_array_append_vals(reader->modules,
					    &(uint64_t){ address + i * WORD - PYTHON_TYPE_AT }, 1);
	}
}

static void add_modules(struct module_reader *reader)
{
	const struct target *target = reader->target;
	for (size_t i = 0; i < target->snapshot->mapping_count; i++) {
		const struct mapping *mapping = &target->snapshot->mappings[i];
		if (is_break_heap(mapping) || is_private_anonymous(mapping))
			scanner_scan(target->scanner,
				     (struct range){ mapping->start, mapping->end }, note_modules,
				     reader);
	}
	// An object that several modules import goes by its name in the program's own.
	for (int wants_main = 1; wants_main >= 0; wants_main--) {
		FOR_EACH_ELEMENT (const uint64_t, module, reader->modules) {
			add_module(reader, *module, wants_main);
		}
	}
}

struct python_variables find_python_variables(const struct python *interpreter)
{
	const struct target *target = interpreter->target;
	g_autoptr(GArray) modules = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	struct module_reader reader = {
		target,
		target_exported_variable(target, "PyModule_Type"),
		target_exported_variable(target, "PyDict_Type"),
		target_exported_variable(target, "PyUnicode_Type"),
		interpreter->version,
		modules,
		.found = { g_array_new(FALSE, FALSE, sizeof(struct python_variable)),
			   g_array_new(FALSE, FALSE, sizeof(uint64_t)) },
	};
	if (reader.module_type)
		add_modules(&reader);
	map_clear(&reader.objects);
	return reader.found;
}

void python_variables_clear(struct python_variables *variables)
{
	g_array_unref(variables->all);
	g_array_unref(variables->tables);
}
