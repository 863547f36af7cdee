// The list of the descriptions, and the look-ups that span them all.
#include "tracer/allocators/descriptions.h"

#include <glib.h>
#include <string.h>

#include "tracer/base/text.h"

// The standard names come first, so that they win over an allocator's own for the same function.
const struct allocator_description *const allocator_descriptions[] = {
	&standard_description,
	&glibc_description,
	&musl_description,
	&jemalloc_description,
	&tcmalloc_description,
	&google_tcmalloc_description,
	&mimalloc_description,
	&tbb_description,
	&glib_description,
	&redis_description,
	&partition_alloc_description,
	NULL,
};

enum { START_SLOTS = 4093 };

struct known_symbols {
	GHashTable *symbols; // From a name to its struct known_symbol.
	bool has_start[START_SLOTS]; // By start_slot(). Most names need not be hashed whole.
};

static size_t start_slot(const char *symbol)
{
	uint32_t start = 0;
	for (size_t i = 0; i < sizeof(start) && symbol[i]; i++)
		start = start << 8 | (uint8_t)symbol[i];
	return start % START_SLOTS;
}

static struct known_symbol *add_symbol(struct known_symbols *index,
				       const struct allocator_description *allocator,
				       const char *prefix, const char *symbol)
{
	g_autofree char *name = g_strconcat(prefix, symbol, NULL);
	struct known_symbol *known = g_hash_table_lookup(index->symbols, name);
	if (known)
		return known;
	known = g_new(struct known_symbol, 1);
	*known = (struct known_symbol){ allocator, .rank = g_hash_table_size(index->symbols) };
	index->has_start[start_slot(name)] = true;
	g_hash_table_insert(index->symbols, g_steal_pointer(&name), known);
	return known;
}

static void add_entry_points(struct known_symbols *index,
			     const struct allocator_description *allocator, const char *prefix)
{
	for (const struct entry_point *each = allocator->entry_points; each->symbol; each++) {
		struct known_symbol *known = add_symbol(index, allocator, prefix, each->symbol);
		if (!known->entry_point)
			known->entry_point = each;
	}
}

static void fill_index(struct known_symbols *index)
{
	index->symbols = g_hash_table_new(g_str_hash, g_str_equal);
	FOR_EACH_DESCRIPTION (allocator) {
		add_entry_points(index, allocator, "");
		for (const char *const *prefix = allocator->prefixes; prefix && *prefix; prefix++)
			add_entry_points(index, allocator, *prefix);
		if (allocator->landmark)
			add_symbol(index, allocator, "", allocator->landmark)->is_landmark = true;
	}
}

const struct known_symbol *known_symbol(const char *symbol)
{
	static struct known_symbols index;
	if (!index.symbols)
		fill_index(&index);
	return index.has_start[start_slot(symbol)] ? g_hash_table_lookup(index.symbols, symbol)
						   : NULL;
}

const struct allocator_description *allocator_of_library(const char *name)
{
	FOR_EACH_DESCRIPTION (allocator) {
		if (allocator->libraries && text_starts_with_any(name, allocator->libraries))
			return allocator;
	}
	return NULL;
}

enum site_role role_of_function(const char *function)
{
	if (!function)
		return ROLE_ORDINARY;
	// Debug information gives glibc's internal aliases this prefix.
	if (g_str_has_prefix(function, "__GI_"))
		function += strlen("__GI_");
	FOR_EACH_DESCRIPTION (allocator) {
		for (const struct own_blocks *own = allocator->own_blocks; own && own->prefix;
		     own++) {
			if (*function == *own->prefix && g_str_has_prefix(function, own->prefix))
				return own->role;
		}
	}
	return ROLE_ORDINARY;
}

bool is_cache_flusher(const char *function)
{
	FOR_EACH_DESCRIPTION (allocator) {
		if (allocator->cache_flushers &&
		    text_starts_with_any(function, allocator->cache_flushers))
			return true;
	}
	return false;
}
