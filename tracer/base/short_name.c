// Drops the return type, the parameters and the template arguments of a demangled name.
#include "tracer/base/short_name.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

// Template arguments may follow the symbol directly, as in "operator+<char>" or "operator<<int>".
static size_t symbol_length(const char *text)
{
	size_t length = strspn(text, "<>=!+-*/%&|^~[],");
	return length > 1 && text[length - 1] == '<' && text[length] && !strchr("( ", text[length])
		       ? length - 1
		       : length;
}

// Copies "operator<<" or "operator new[]", whose brackets and spaces are part of the name.
static const char *copy_operator(GString *name, const char *text)
{
	size_t length = strlen("operator");
	if (g_str_has_prefix(text + length, "()"))
		length += 2;
	else if (text[length] == ' ')
		length += strcspn(text + length, "(<");
	else
		length += symbol_length(text + length);
	g_string_append_len(name, text, (gssize)length);
	return text + length + g_str_has_prefix(text + length, " <");
}

// Past the bracket that closes the one at `text`.
static const char *skip_brackets(const char *text)
{
	int depth = 0;
	do {
		depth += strchr("<([", *text) != NULL;
		depth -= strchr(">)]", *text) && text[-1] != '-';
	} while (*++text && depth > 0);
	return text;
}

// Rust's <Type as Trait>::method says nothing without its outer brackets, so only the generic
// arguments go: those that follow a name or "::".
static char *short_qualified_name(const char *function)
{
	GString *name = g_string_new("<");
	for (const char *text = function + 1; *text;) {
		if (g_str_has_prefix(text, "::<"))
			text = skip_brackets(text + strlen("::"));
		else if (*text == '<' && (g_ascii_isalnum(text[-1]) || text[-1] == '_'))
			text = skip_brackets(text);
		else
			g_string_append_c(name, *text++);
	}
	return g_string_free(name, FALSE);
}

char *short_name(const char *function)
{
	if (*function == '<')
		return short_qualified_name(function);
	if (!strpbrk(function, "<("))
		return g_strdup(function);
	GString *name = g_string_new(NULL);
	for (const char *text = function; *text;) {
		if (g_str_has_prefix(text, "operator") &&
		    (text == function || strchr(": ", text[-1]))) {
			text = copy_operator(name, text);
		} else if (strchr("<([", *text)) {
			bool parameters = *text == '(';
			text = skip_brackets(text);
			if (parameters && g_str_has_prefix(text, " const"))
				text += strlen(" const");
			if (parameters && *text == ' ' && !strchr(text, '('))
				break;
		} else if (*text == ' ') {
			g_string_truncate(name, 0);
			text++;
		} else if (*text == ':' && (!name->len || g_str_has_suffix(name->str, "::"))) {
			text++;
		} else {
			g_string_append_c(name, *text++);
		}
	}
	// Rust's generic arguments follow a "::" of their own.
	if (g_str_has_suffix(name->str, "::"))
		g_string_truncate(name, name->len - strlen("::"));
	if (!name->len)
		g_string_append(name, function);
	return g_string_free(name, FALSE);
}
