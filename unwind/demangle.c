// Calls libiberty's demanglers, within limits.
#include "unwind/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

enum {
	MAX_SYMBOL_LENGTH = 4096, // The C++ demangler's stack grows with the symbol.
	MAX_NAME_LENGTH = 1 << 16, // Back references can double a name with every few bytes.
};

struct name_buffer {
	GString *text;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
	struct name_buffer *buffer = context;

	if (buffer->text->len + length > MAX_NAME_LENGTH)
		longjmp(buffer->too_long, 1);
	g_string_append_len(buffer->text, text, (gssize)length);
}

static bool demangle_into(const char *symbol, GString *text)
{
	struct name_buffer buffer = { .text = text };

	if (setjmp(buffer.too_long))
		return false;
	// Rust goes first: its older names are valid C++ names too.
	if (rust_demangle_callback(symbol, 0, append, &buffer))
		return true;
	g_string_truncate(text, 0);
	return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append, &buffer);
}

// These are the suffixes that GCC and LLVM give their copies of a function. Other dots belong to
// the name, as in Go and in Rust's older mangling.
void cut_clone_suffix(char *symbol)
{
	static const char *const suffixes[] = {
		".cold",  ".part.",   ".constprop.",   ".isra.",   ".lto_priv.", ".localalias",
		".llvm.", ".__uniq.", ".specialized.", ".argprom", ".argelim",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		char *suffix = strstr(symbol, suffixes[i]);

		if (suffix && suffix != symbol && !g_ascii_isalpha(suffix[strlen(suffixes[i])]))
			*suffix = '\0';
	}

	// A nested function, or a static one whose name is taken after LTO, has only a number.
	char *dot = strchr(symbol, '.');

	if (dot && dot != symbol &&
	    g_ascii_string_to_unsigned(dot + 1, 10, 0, UINT64_MAX, NULL, NULL))
		*dot = '\0';
}

char *demangle(const char *symbol)
{
	g_autofree char *base = g_strdup(symbol);
	g_autoptr(GString) name = g_string_new("");

	cut_clone_suffix(base);
	if (strlen(base) <= MAX_SYMBOL_LENGTH && demangle_into(base, name))
		return g_strdup(name->str);
	return g_steal_pointer(&base);
}
