// Sorts symbols by address, and chooses among aliases.
#include "unwind/symbol_index.h"

#include <string.h>

#include "unwind/module_private.h"
#include "unwind/range_index.h"

// A symbol with no size, as in assembler code, is taken to reach the next one, up to this far.
enum { MAX_UNSIZED_LENGTH = 256 };

struct symbol_index {
	GArray *symbols;
	GArray *ranges; // The values point into `symbols`.
	bool is_complete; // The file is not stripped, so a gap between symbols hides no function.
};

static void collect(const struct symbol *symbol, void *symbols)
{
	g_array_append_vals(symbols, symbol, 1);
}

static void add_ranges(struct symbol_index *index)
{
	for (size_t i = 0; i < index->symbols->len; i++) {
		const struct symbol *symbol = &g_array_index(index->symbols, struct symbol, i);

		if (symbol->size > 0)
			range_index_add(index->ranges, symbol->offset,
					symbol->offset + symbol->size, symbol);
	}
	range_index_sort(index->ranges);
}

// Labels inside a function do not name anything.
static void add_unsized_ranges(struct symbol_index *index)
{
	g_autoptr(GArray) unsized = range_index_create();

	for (size_t i = 0; i < index->symbols->len; i++) {
		const struct symbol *symbol = &g_array_index(index->symbols, struct symbol, i);

		if (symbol->size == 0 && !range_index_find(index->ranges, symbol->offset))
			range_index_add(unsized, symbol->offset,
					symbol->offset + MAX_UNSIZED_LENGTH, symbol);
	}
	if (unsized->len == 0)
		return;
	g_array_append_vals(index->ranges, unsized->data, unsized->len);
	range_index_sort(index->ranges);

	uint64_t next_start = UINT64_MAX;

	for (size_t i = index->ranges->len; i-- > 0;) {
		struct indexed_range *range =
			&g_array_index(index->ranges, struct indexed_range, i);

		if (((const struct symbol *)range->value)->size == 0)
			range->end = MIN(range->end, next_start);
		if (i > 0 && range[-1].start != range->start)
			next_start = range->start;
	}
}

static bool has_local_symbols(const struct symbol_index *index)
{
	for (size_t i = 0; i < index->symbols->len; i++) {
		if (!g_array_index(index->symbols, struct symbol, i).global)
			return true;
	}
	return false;
}

struct symbol_index *symbol_index_create(struct module *module)
{
	struct symbol_index *index = g_new(struct symbol_index, 1);

	index->symbols = g_array_new(false, false, sizeof(struct symbol));
	index->ranges = range_index_create();
	module_each_code_symbol(module, collect, index->symbols);
	add_ranges(index);
	index->is_complete = has_local_symbols(index);
	if (index->is_complete)
		add_unsized_ranges(index);
	return index;
}

void symbol_index_destroy(struct symbol_index *index)
{
	g_array_unref(index->ranges);
	g_array_unref(index->symbols);
	g_free(index);
}

static bool is_better(const struct symbol *symbol, const struct symbol *other,
		      const char *source_name)
{
	size_t underscores = strspn(symbol->name, "_");
	size_t other_underscores = strspn(other->name, "_");
	bool in_source = g_strcmp0(symbol->name, source_name) == 0;

	if (underscores != other_underscores)
		return underscores < other_underscores;
	if (symbol->global != other->global)
		return symbol->global;
	if (in_source != (g_strcmp0(other->name, source_name) == 0))
		return in_source;
	return strlen(symbol->name) < strlen(other->name);
}

const char *symbol_index_find(const struct symbol_index *index, uint64_t offset,
			      const char *source_name)
{
	const struct indexed_range *first = (const struct indexed_range *)index->ranges->data;
	const struct indexed_range *range = range_index_find(index->ranges, offset);

	// The return address into a signal or context trampoline is that function's first byte.
	if (!range && index->is_complete)
		range = range_index_find(index->ranges, ++offset);
	if (!range)
		return NULL;

	const struct symbol *best = range->value;

	while (range > first && range[-1].start == range->start) {
		range--;
		if (range->end > offset && is_better(range->value, best, source_name))
			best = range->value;
	}
	return best->name;
}
