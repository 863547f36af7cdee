// Joins what DWARF and the symbol tables say about an address.
#include "unwind/symbolize.h"

#include "unwind/demangle.h"
#include "unwind/module_private.h"
#include "unwind/source_index.h"
#include "unwind/symbol_index.h"

struct symbolizer {
	struct source_index *source; // It is NULL without DWARF.
	struct symbol_index *symbols;
	GHashTable *demangled; // The key is the address of the mangled name.
	// It dates from before a download ended. Its strings may be in use.
	struct symbolizer *earlier;
};

static struct symbolizer *symbolizer_create(struct module *module)
{
	struct symbolizer *symbolizer = g_new(struct symbolizer, 1);

	symbolizer->earlier = module->symbolizer;
	module->awaited = NULL;
	// DWARF comes first: a debug file that is downloaded for it has symbols too.
	symbolizer->source = source_index_create(module, DEBUG_FOR_SOURCE);
	symbolizer->symbols = symbol_index_create(module);
	symbolizer->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	g_hash_table_unref(symbolizer->demangled);
	symbol_index_destroy(symbolizer->symbols);
	source_index_destroy(symbolizer->source);
	symbolizer_destroy(symbolizer->earlier);
	g_free(symbolizer);
}

static const char *demangled(struct symbolizer *symbolizer, const char *symbol)
{
	char *name = g_hash_table_lookup(symbolizer->demangled, symbol);

	if (!name) {
		name = demangle(symbol);
		g_hash_table_insert(symbolizer->demangled, (void *)symbol, name);
	}
	return name;
}

// The lock is given up during a wait, so that a patient thread does not hold up a hurried one.
static void await_downloads(struct module *module, int64_t *patience)
{
	for (struct download *download; (download = module->awaited);) {
		g_rec_mutex_unlock(&module->lock);

		bool has_ended = download_await(download, patience);

		g_rec_mutex_lock(&module->lock);
		if (!has_ended)
			return;
		if (module->awaited == download)
			module->symbolizer = symbolizer_create(module);
	}
}

size_t symbolize(struct module *module, uint64_t offset, struct location ret[MAX_INLINE_DEPTH])
{
	return symbolize_within(module, offset, NULL, ret);
}

size_t symbolize_within(struct module *module, uint64_t offset, struct download_budget *budget,
			struct location ret[MAX_INLINE_DEPTH])
{
	G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&module->lock);

	if (!module->symbolizer)
		module->symbolizer = symbolizer_create(module);
	await_downloads(module, budget ? &budget->microseconds : NULL);
	if (budget)
		budget->fell_short = module->awaited;

	struct symbolizer *symbolizer = module->symbolizer;
	size_t count = symbolizer->source ? source_index_find(symbolizer->source, offset, ret) : 0;

	if (count == 0)
		ret[count++] = (struct location){ 0 };

	// The symbol has the public name, and the scope and parameters that DWARF may leave out.
	const char **outermost = &ret[count - 1].linkage_name;

	*outermost = symbol_index_find(symbolizer->symbols, offset, *outermost) ?: *outermost;
	for (size_t i = 0; i < count; i++) {
		if (ret[i].linkage_name)
			ret[i].function = demangled(symbolizer, ret[i].linkage_name);
	}
	return count;
}
