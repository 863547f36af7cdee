// Escapes text from the target, and takes paths and names apart.
#include "tracer/base/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_visible(gunichar character)
{
	if (!g_unichar_validate(character))
		return false;
	GUnicodeType type = g_unichar_type(character);
	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void text_append_safe(GString *out, const char *text)
{
	while (text && *text) {
		const char *end = text;
		while (*end >= ' ' && *end <= '~')
			end++;
		if (end == text && is_visible(g_utf8_get_char_validated(text, -1)))
			end = g_utf8_next_char(text);
		if (end == text)
			g_string_append_printf(out, "\\x%02x", (unsigned char)*end++);
		else
			g_string_append_len(out, text, end - text);
		text = end;
	}
}

char *text_safe(const char *text)
{
	GString *out = g_string_new(NULL);
	text_append_safe(out, text);
	return g_string_free(out, FALSE);
}

const char *text_basename(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
	for (; text && *prefixes; prefixes++) {
		// This runs for every frame, and the first letter mostly decides.
		if ((*text == **prefixes || !**prefixes) && g_str_has_prefix(text, *prefixes))
			return true;
	}
	return false;
}

uint64_t text_labelled_number(const char *text, const char *label)
{
	for (const char *at = text; (at = strstr(at, label)); at++) {
		if (at == text || at[-1] == '\n')
			return g_ascii_strtoull(at + strlen(label), NULL, 10);
	}
	return 0;
}
