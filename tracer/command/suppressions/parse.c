// Reads LeakSanitizer and Valgrind suppression files. One file may mix both.
#include <stdio.h>
#include <string.h>

#include "tracer/base/error.h"
#include "tracer/base/text.h"
#include "tracer/command/suppressions/rule.h"
#include "tracer/command/suppressions/suppressions.h"

enum { MAX_FILE_SIZE = 16 << 20, ALL_KINDS = (1 << LEAK_KIND_COUNT) - 1 };

struct parser {
	struct suppressions *suppressions;
	const char *path;
	char *rest; // NULL after the last line.
	unsigned line_number;
	GError **error;
};

struct suppressions *suppressions_new(void)
{
	struct suppressions *suppressions = g_new(struct suppressions, 1);
	suppressions->rules = g_array_new(FALSE, FALSE, sizeof(struct suppression_rule));
	suppressions->patterns = g_array_new(FALSE, FALSE, sizeof(struct frame_pattern));
	suppressions->globs = g_string_chunk_new(4096);
	return suppressions;
}

void suppressions_free(struct suppressions *suppressions)
{
	if (!suppressions)
		return;
	g_array_unref(suppressions->rules);
	g_array_unref(suppressions->patterns);
	g_string_chunk_free(suppressions->globs);
	g_free(suppressions);
}

static bool reject(const struct parser *parser, const char *cause, const char *line)
{
	g_autofree char *shown = text_safe(line);
	return fail(parser->error, "%s:%u: %s%s%.100s%s", parser->path, parser->line_number, cause,
		    line ? ", found '" : "", shown, line ? "'" : "");
}

// The next line that says something, trimmed, or NULL at the end.
static char *next_line(struct parser *parser)
{
	while (parser->rest) {
		char *line = parser->rest;
		char *end = line + strcspn(line, "\r\n");
		parser->rest = *end ? end + 1 + g_str_has_prefix(end, "\r\n") : NULL;
		*end = '\0';
		parser->line_number++;
		// Concatenated files have byte order marks in the middle.
		if (g_str_has_prefix(line, "\xef\xbb\xbf"))
			line += 3;
		g_strstrip(line);
		if (*line && *line != '#')
			return line;
	}
	return NULL;
}

// What follows `prefix`, or NULL.
static char *after(char *line, const char *prefix)
{
	return g_str_has_prefix(line, prefix) ? line + strlen(prefix) : NULL;
}

// `literal` lists the characters that fnmatch() would take as special and the format does not.
static void add_pattern(struct parser *parser, enum pattern_type type, const char *text,
			const char *literal, uint32_t line)
{
	g_autoptr(GString) glob = g_string_new(NULL);
	for (; *text; text++) {
		if (strchr(literal, *text))
			g_string_append_c(glob, '\\');
		g_string_append_c(glob, *text);
	}
	// Cutting a glob with wildcards, or a scope off a name, could leave one that matches far
	// more.
	g_autofree char *bare = suppression_bare_name(glob->str);
	bool exact = !strpbrk(bare, "*?") && !memchr(glob->str, ':', strcspn(glob->str, "<"));
	GStringChunk *globs = parser->suppressions->globs;
	struct frame_pattern pattern = { type, g_string_chunk_insert(globs, glob->str),
					 g_string_chunk_insert(globs, exact ? bare : glob->str),
					 line };
	g_array_append_val(parser->suppressions->patterns, pattern);
}

static void add_rule(struct parser *parser, unsigned kinds, guint first_pattern)
{
	struct suppression_rule rule = { kinds, first_pattern,
					 parser->suppressions->patterns->len - first_pattern };
	g_array_append_val(parser->suppressions->rules, rule);
}

static bool parse_sanitizer_leak(struct parser *parser, char *text)
{
	bool from_start = *text == '^';
	bool to_end = g_str_has_suffix(text, "$");
	if (to_end)
		text[strlen(text) - 1] = '\0';
	if (!text[from_start])
		return reject(parser,
			      "'leak:' needs a pattern; to suppress everything write 'leak:*'",
			      NULL);
	g_autofree char *glob =
		g_strconcat(from_start ? "" : "*", text + from_start, to_end ? "" : "*", NULL);
	guint first = parser->suppressions->patterns->len;
	add_pattern(parser, PATTERN_SKIP, "", "", 0);
	add_pattern(parser, PATTERN_ANY_NAME, glob, "\\[?", 0);
	add_rule(parser, ALL_KINDS & ~(1U << LEAK_REACHABLE), first);
	return true;
}

// Projects keep the entries of all sanitizers in one file.
static bool is_for_other_sanitizer(const char *line)
{
	static const char *const types[] = { "race",
					     "race_top",
					     "thread",
					     "mutex",
					     "signal",
					     "deadlock",
					     "called_from_lib",
					     "interceptor_name",
					     "interceptor_via_fun",
					     "interceptor_via_lib",
					     "odr_violation",
					     "alignment",
					     "bool",
					     "bounds",
					     "enum",
					     "float-cast-overflow",
					     "float-divide-by-zero",
					     "function",
					     "integer-divide-by-zero",
					     "nonnull-attribute",
					     "null",
					     "object-size",
					     "pointer-overflow",
					     "shift-base",
					     "shift-exponent",
					     "signed-integer-overflow",
					     "unsigned-integer-overflow",
					     "undefined",
					     "vla-bound",
					     "vptr",
					     "vptr_check",
					     NULL };
	g_autofree char *type = g_strndup(line, strcspn(line, ":"));
	return line[strlen(type)] == ':' && g_strv_contains(types, type);
}

static bool parse_kinds(struct parser *parser, const char *list, unsigned *ret)
{
	static const struct {
		const char *name;
		unsigned kinds;
	} names[] = {
		{ "definite", 1 << LEAK_LOST },
		{ "indirect", 1 << LEAK_INDIRECT },
		{ "possible", 1 << LEAK_POSSIBLE },
		{ "reachable", 1 << LEAK_REACHABLE },
		{ "all", ALL_KINDS },
		{ "none", 0 },
	};
	g_auto(GStrv) words = g_strsplit(*list ? list : " ", ",", 0);
	*ret = 0;
	for (char **word = words; *word; word++) {
		size_t i = 0;
		g_strstrip(*word);
		while (i < G_N_ELEMENTS(names) && strcmp(names[i].name, *word) != 0)
			i++;
		if (i == G_N_ELEMENTS(names))
			return reject(
				parser,
				"expected definite, indirect, possible, reachable, all or none",
				*word);
		*ret |= names[i].kinds;
	}
	return true;
}

static bool parse_frame(struct parser *parser, char *line)
{
	static const char *const prefixes[] = {
		[PATTERN_SYMBOL] = "fun:", [PATTERN_OBJECT] = "obj:", [PATTERN_SOURCE] = "src:"
	};
	if (strcmp(line, "...") == 0) {
		add_pattern(parser, PATTERN_SKIP, "", "", 0);
		return true;
	}
	for (enum pattern_type type = PATTERN_SYMBOL; type <= PATTERN_SOURCE; type++) {
		char *text = after(line, prefixes[type]);
		if (!text || !*text)
			continue;
		char *colon = type == PATTERN_SOURCE ? strrchr(text, ':') : NULL;
		guint64 number = 0;
		if (colon &&
		    g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &number, NULL))
			*colon = '\0';
		add_pattern(parser, type, g_strchug(text), "\\[", (uint32_t)number);
		return true;
	}
	return reject(parser, "expected fun:NAME, obj:PATH, src:FILE, '...' or '}'", line);
}

static bool is_memcheck_leak(char *line)
{
	char *colon = strchr(line, ':');
	*colon = '\0';
	g_auto(GStrv) tools = g_strsplit_set(line, ", \t", 0);
	return g_strv_contains((const char *const *)tools, "Memcheck") &&
	       strcmp(g_strchug(colon + 1), "Leak") == 0;
}

// After the '{'.
static bool parse_valgrind_entry(struct parser *parser)
{
	unsigned opening = parser->line_number;
	char *line = next_line(parser);
	if (line && strcmp(line, "}") != 0)
		line = next_line(parser);
	if (line && (!strchr(line, ':') || after(line, "fun:") || after(line, "obj:") ||
		     after(line, "match-leak-kinds:")))
		return reject(parser, "expected a name, then a line such as Memcheck:Leak", line);
	bool wanted = line && is_memcheck_leak(line);

	unsigned kinds = ALL_KINDS;
	guint first = parser->suppressions->patterns->len;
	bool names_a_frame = false;
	while ((line = next_line(parser)) && strcmp(line, "}") != 0 && strcmp(line, "{") != 0) {
		const char *list = after(line, "match-leak-kinds:");
		names_a_frame |= !list && strcmp(line, "...") != 0;
		if (wanted &&
		    !(list ? parse_kinds(parser, list, &kinds) : parse_frame(parser, line)))
			return false;
	}
	if (!line || *line == '{') {
		parser->line_number = opening;
		return reject(parser, "this entry has no closing '}'", NULL);
	}
	if (wanted && !names_a_frame)
		return reject(parser, "the entry needs at least one fun:, obj: or src: line", NULL);
	if (wanted)
		add_rule(parser, kinds, first);
	return true;
}

bool suppressions_parse(struct suppressions *suppressions, const char *path, const char *text,
			size_t size, GError **error)
{
	if (memchr(text, '\0', size))
		return fail(error, "%s:1: not a text file; if it is UTF-16, save it as UTF-8",
			    path);
	g_autofree char *copy = g_strndup(text, size);
	struct parser parser = { suppressions, path, copy, 0, error };
	for (char *line; (line = next_line(&parser));) {
		bool ok = true;
		if (strcmp(line, "{") == 0)
			ok = parse_valgrind_entry(&parser);
		else if (after(line, "leak:"))
			ok = parse_sanitizer_leak(&parser, after(line, "leak:"));
		else if (!is_for_other_sanitizer(line))
			ok = reject(&parser, "expected leak:PATTERN or the '{' of a Valgrind entry",
				    line);
		if (!ok)
			return false;
	}
	return true;
}

bool suppressions_load(struct suppressions *suppressions, const char *path, GError **error)
{
	// Not g_file_get_contents(), which would read /dev/zero until memory ran out.
	FILE *file = fopen(path, "re");
	if (!file)
		return fail_errno(error, "cannot read the suppressions in %s", path);
	g_autofree char *text = g_malloc(MAX_FILE_SIZE + 1);
	size_t size = fread(text, 1, MAX_FILE_SIZE + 1, file);
	bool ok = !ferror(file) || fail_errno(error, "cannot read the suppressions in %s", path);
	fclose(file);
	if (ok && size > MAX_FILE_SIZE)
		return fail(error, "%s is larger than %d MiB, the limit for suppressions", path,
			    MAX_FILE_SIZE >> 20);
	return ok && suppressions_parse(suppressions, path, text, size, error);
}
