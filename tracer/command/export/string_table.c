// Gives each distinct string a number, in order of first use.
#include "tracer/command/export/string_table.h"

#include "tracer/base/text.h"

// The table takes ownership of `text`.
static uint32_t intern(struct string_table *table, char *text)
{
	void *number;
	if (g_hash_table_lookup_extended(table->numbers, text, NULL, &number)) {
		g_free(text);
		return GPOINTER_TO_UINT(number);
	}
	g_hash_table_insert(table->numbers, text, GUINT_TO_POINTER(table->texts->len));
	g_ptr_array_add(table->texts, text);
	return table->texts->len - 1;
}

void string_table_init(struct string_table *table)
{
	table->texts = g_ptr_array_new_with_free_func(g_free);
	table->numbers = g_hash_table_new(g_str_hash, g_str_equal);
	string_table_add(table, "");
}

void string_table_clear(struct string_table *table)
{
	g_hash_table_unref(table->numbers);
	g_ptr_array_unref(table->texts);
}

uint32_t string_table_add(struct string_table *table, const char *text)
{
	return intern(table, text_safe(text));
}

uint32_t string_table_add_name(struct string_table *table, const struct catalog *catalog,
			       const struct frame_info *frame, const struct location *location)
{
	GString *name = g_string_new(NULL);
	catalog_append_name(catalog, frame, location, name);
	return intern(table, g_string_free(name, false));
}
