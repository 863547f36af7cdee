// Recognises the interpreter by a type that it exports, and its pools and objects by their headers.
#include "tracer/command/leaks/python.h"

#include "tracer/base/for_each.h"

enum { TYPE_FLAGS_AT = 168, OBJECT_ALIGNMENT = 16 };
#define TYPE_IS_COLLECTED (UINT64_C(1) << 14)
#define TYPE_IS_TYPE (UINT64_C(1) << 31)

struct pool_header {
	uint64_t links[4];
	uint32_t arena;
	uint32_t size_class;
	uint32_t next_offset;
	uint32_t last_offset; // Of the last object that could fit.
};

struct python *python_new(const struct target *target)
{
	if (target->snapshot->has_called_exit ||
	    !target_exported_variable(target, "PyPickleBuffer_Type"))
		return NULL;
	struct python *python = g_new0(struct python, 1);
	python->target = target;
	python->type_type = target_exported_variable(target, "PyType_Type");
	static const char *const leaves[] = { "PyUnicode_Type", "PyBytes_Type", "PyLong_Type",
					      "PyFloat_Type" };
	for (size_t i = 0; i < G_N_ELEMENTS(leaves); i++)
		python->leaf_types[i] = target_exported_variable(target, leaves[i]);
	python->version =
		(uint32_t)target_word(target, target_exported_variable(target, "Py_Version"));
	return python;
}

void python_free(struct python *python)
{
	if (python)
		map_clear(&python->collected_types);
	g_free(python);
}

// Returns the size of the pool at `start`, or 0 if there is none.
static uint64_t divide_pool(const struct python *python, struct word_map *map, uint64_t start)
{
	struct pool_header header;
	if (!scanner_read(python->target->scanner, start, &header, sizeof(header)))
		return 0;
	uint64_t step = ((uint64_t)header.size_class + 1) * OBJECT_ALIGNMENT;
	uint64_t size = header.last_offset + step;
	if ((size != HEAP_PAGE_SIZE && size != PYTHON_LARGE_POOL) || start % size ||
	    header.next_offset < sizeof(header) || (header.next_offset - sizeof(header)) % step)
		return 0;
	word_map_set_exact(map, (struct range){ start, start + size });
	word_map_set_start(map, start);
	for (uint64_t offset = sizeof(header); offset < size; offset += step)
		word_map_set_start(map, start + offset);
	return size;
}

void python_divide_pools(const struct python *python, struct word_map *map)
{
	FOR_EACH_ELEMENT (const struct range, range, map->memory) {
		uint64_t at = (range->start + HEAP_PAGE_SIZE - 1) & -(uint64_t)HEAP_PAGE_SIZE;
		while (at < range->end)
			at += divide_pool(python, map, at) ?: HEAP_PAGE_SIZE;
	}
}

bool python_is_leaf_type(const struct python *python, uint64_t type)
{
	for (size_t i = 0; type && i < G_N_ELEMENTS(python->leaf_types); i++) {
		if (type == python->leaf_types[i])
			return true;
	}
	return false;
}

static bool is_collected_type(const struct python *python, uint64_t type)
{
	const struct target *target = python->target;
	uint64_t metatype = target_word(target, type + PYTHON_TYPE_AT);
	return target_word(target, metatype + PYTHON_TYPE_AT) == python->type_type &&
	       target_word(target, metatype + TYPE_FLAGS_AT) & TYPE_IS_TYPE &&
	       target_word(target, type + TYPE_FLAGS_AT) & TYPE_IS_COLLECTED;
}

// The two links are followed by a count of references, and by the type.
static bool are_collector_links(struct python *python, const uint64_t words[4])
{
	if (!words[2] || words[2] > UINT32_MAX / 2 || words[3] < HEAP_PAGE_SIZE ||
	    words[3] % sizeof(uint64_t))
		return false;
	uint64_t *answer = map_insert(&python->collected_types, words[3]);
	*answer = *answer ?: 1U + is_collected_type(python, words[3]);
	return *answer == 2;
}

bool python_is_collector_link(struct python *python, const uint64_t *words, size_t count,
			      size_t index)
{
	return (index + 4 <= count && are_collector_links(python, words + index)) ||
	       (index > 0 && index + 3 <= count && are_collector_links(python, words + index - 1));
}
