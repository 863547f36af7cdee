// Reads LeakSanitizer and Valgrind suppression files. One file may mix both.
#include <stdio.h>
#include <string.h>

#include "tracer/base/error.h"
#include "tracer/base/text.h"
#include "tracer/command/heap/misuse.h"
#include "tracer/command/suppressions/rule.h"

enum { MAX_FILE_SIZE = 16 << 20 };

struct rule_parser {
	struct suppressions *suppressions;
	const char *path;
	char *rest; // NULL after the last line.
	unsigned line_number;
	bool saw_mark; // ANY_BUILD_MARK has come since the last entry began.
	GError **error;
};

static bool reject(const struct rule_parser *parser, const char *cause, const char *line)
{
	g_autofree char *shown = text_safe(line);
	return fail(parser->error, "%s:%u: %s%s%.100s%s", parser->path, parser->line_number, cause,
		    line ? ", found '" : "", shown, line ? "'" : "");
}

// A comment at the end of a line has a space on one side of its '#', unlike "{lambda()#1}".
static void cut_comment(char *line)
{
	for (char *sign = line; (sign = strchr(sign, '#')); sign++) {
		if (sign == line || g_ascii_isspace(sign[-1]) || !sign[1] ||
		    g_ascii_isspace(sign[1])) {
			*sign = '\0';
			break;
		}
	}
	g_strchomp(line);
}

// Returns the next line that says something, trimmed, or NULL at the end.
static char *next_line(struct rule_parser *parser)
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
		parser->saw_mark |= strcmp(line, ANY_BUILD_MARK) == 0;
		cut_comment(line);
		if (*line)
			return line;
	}
	return NULL;
}

// Returns what follows `prefix` and any spaces, or NULL.
static char *after(char *line, const char *prefix)
{
	if (!g_str_has_prefix(line, prefix))
		return NULL;
	line += strlen(prefix);
	return line + strspn(line, " \t");
}

// Begins a rule at the current line.
static struct suppression_rule new_rule(const struct rule_parser *parser, const char *name)
{
	return (struct suppression_rule){ .origin = { parser->path, parser->line_number, name },
					  .first_pattern = parser->suppressions->patterns->len };
}

// These entries take one line, TYPE:PATTERN, and their pattern may match any frame.
static const struct line_type {
	const char *prefix;
	unsigned covers;
} line_types[] = {
	{ "leak:", ALL_LEAKS & ~(1U << LEAK_REACHABLE) },
	{ "misuse:", ALL_MISUSE },
	{ "alloc_dealloc_mismatch:", MISUSE_BIT(MISUSE_MISMATCHED_FREE) },
};

static bool parse_line_entry(struct rule_parser *parser, const struct line_type *type, char *line)
{
	const char *text = after(line, type->prefix);
	bool from_start = *text == '^';
	bool to_end = g_str_has_suffix(text, "$");
	int length = (int)strlen(text) - from_start - to_end;
	if (!length)
		return fail(parser->error,
			    "%s:%u: '%s' needs a pattern; to suppress everything write '%s*'",
			    parser->path, parser->line_number, type->prefix, type->prefix);
	g_autofree char *glob = g_strdup_printf("%s%.*s%s", from_start ? "" : "*", length,
						text + from_start, to_end ? "" : "*");
	struct suppression_rule rule = new_rule(parser, line);
	rule.covers = type->covers;
	rule.by_allocation = true;
	rules_add_pattern(parser->suppressions, PATTERN_SKIP, "", 0);
	rules_add_pattern(parser->suppressions, PATTERN_ANY_NAME, glob, 0);
	rules_add(parser->suppressions, rule);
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

static bool parse_kinds(struct rule_parser *parser, const char *list, unsigned *ret)
{
	static const struct {
		const char *name;
		unsigned kinds;
	} names[] = {
		{ "definite", 1 << LEAK_LOST },
		{ "indirect", 1 << LEAK_INDIRECT },
		{ "possible", 1 << LEAK_POSSIBLE },
		{ "reachable", 1 << LEAK_REACHABLE },
		{ "all", ALL_LEAKS },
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

static bool parse_frame(struct rule_parser *parser, char *line)
{
	static const char *const prefixes[] = {
		[PATTERN_SYMBOL] = "fun:", [PATTERN_OBJECT] = "obj:", [PATTERN_SOURCE] = "src:"
	};
	if (strcmp(line, "...") == 0) {
		// Under the mark, library frames are passed over anyway, and no others may be.
		if (!parser->saw_mark)
			rules_add_pattern(parser->suppressions, PATTERN_SKIP, "", 0);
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
		rules_add_pattern(parser->suppressions, type, text, (uint32_t)number);
		return true;
	}
	return reject(parser, "expected fun:NAME, obj:PATH, src:FILE, '...' or '}'", line);
}

// Returns what an entry with this TOOLS:KIND line covers, which is 0 for errors that we never find.
static unsigned covered_by_kind(char *line, unsigned *ret_access_size)
{
	char *colon = strchr(line, ':');
	*colon = '\0';
	g_auto(GStrv) tools = g_strsplit_set(line, ", \t", 0);
	const char *kind = g_strchug(colon + 1);
	if (!g_strv_contains((const char *const *)tools, "Memcheck"))
		return 0;
	guint64 size = 0;
	if (g_str_has_prefix(kind, "Addr"))
		g_ascii_string_to_unsigned(kind + strlen("Addr"), 10, 1, UINT16_MAX, &size, NULL);
	*ret_access_size = size;
	if (size || strcmp(kind, "Param") == 0)
		return ALL_ACCESSES;
	return strcmp(kind, "Leak") == 0   ? ALL_LEAKS
	       : strcmp(kind, "Free") == 0 ? ALL_MISUSE & ~ALL_ACCESSES
					   : 0;
}

// Parses what follows the '{'.
static bool parse_valgrind_entry(struct rule_parser *parser)
{
	struct suppression_rule rule = new_rule(parser, NULL);
	parser->saw_mark = false;
	char *line = next_line(parser);
	rule.origin.name = line;
	if (line && strcmp(line, "}") != 0)
		line = next_line(parser);
	if (line && (!strchr(line, ':') || after(line, "fun:") || after(line, "obj:") ||
		     after(line, "match-leak-kinds:")))
		return reject(parser, "expected a name, then a line such as Memcheck:Leak", line);
	unsigned wanted = line ? covered_by_kind(line, &rule.access_size) : 0;
	if (wanted == ALL_ACCESSES && !rule.access_size)
		rule.system_call = next_line(parser);

	rule.covers = wanted;
	bool names_a_frame = false;
	while ((line = next_line(parser)) && strcmp(line, "}") != 0 && strcmp(line, "{") != 0) {
		const char *list = wanted == ALL_LEAKS ? after(line, "match-leak-kinds:") : NULL;
		names_a_frame |= !list && strcmp(line, "...") != 0;
		if (wanted &&
		    !(list ? parse_kinds(parser, list, &rule.covers) : parse_frame(parser, line)))
			return false;
	}
	if (!line || *line == '{') {
		parser->line_number = rule.origin.line;
		return reject(parser, "this entry has no closing '}'", NULL);
	}
	if (wanted && !names_a_frame)
		return reject(parser, "the entry needs at least one fun:, obj: or src: line", NULL);
	rule.any_build = parser->saw_mark;
	if (wanted)
		rules_add(parser->suppressions, rule);
	return true;
}

static bool parse_entry(struct rule_parser *parser, char *line)
{
	if (strcmp(line, "{") == 0)
		return parse_valgrind_entry(parser);
	for (size_t i = 0; i < G_N_ELEMENTS(line_types); i++) {
		if (after(line, line_types[i].prefix))
			return parse_line_entry(parser, &line_types[i], line);
	}
	return is_for_other_sanitizer(line) ||
	       reject(parser,
		      "expected leak:PATTERN, misuse:PATTERN or the '{' of a Valgrind entry", line);
}

bool suppressions_parse(struct suppressions *suppressions, const char *path, const char *text,
			size_t size, GError **error)
{
	g_autofree char *copy = g_strndup(text, size);
	struct rule_parser parser = { suppressions, path, copy, .error = error };
	if (strlen(copy) < size) {
		while (next_line(&parser))
			continue;
		return reject(&parser, "a NUL byte; if the file is UTF-16, save it as UTF-8", NULL);
	}
	for (char *line; (line = next_line(&parser));) {
		if (!parse_entry(&parser, line))
			return false;
	}
	return true;
}

bool suppressions_load(struct suppressions *suppressions, const char *path, GError **error)
{
	// g_file_get_contents() would read /dev/zero until memory ran out.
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
