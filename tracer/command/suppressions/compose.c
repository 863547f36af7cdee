// Describes a stack by what a rebuild leaves alone: the names of the program's own functions.
//
// An entry has no address, line or directory, and none of the frames that come with the compiler
// or the system. Each function is spelled as Valgrind sees it in this build.
#include "tracer/command/suppressions/compose.h"

#include <string.h>

#include "tracer/base/short_name.h"
#include "tracer/base/text.h"
#include "tracer/command/suppressions/names.h"
#include "tracer/command/suppressions/rule.h"
#include "unwind/demangle.h"

#define INDENT "   "

// Six callers see past wrappers of the allocator, and are few enough to outlast distant changes.
// Valgrind keeps 12 frames by default, of which two may be its allocators.
enum { MAX_FUNCTIONS = 6, VALGRIND_FRAMES = 10 };

// Bytes that a line of text cannot hold, or that would begin a comment, become wildcards.
static void append_line(GString *out, const char *prefix, const char *glob)
{
	g_autofree char *safe = text_safe(glob);
	bool is_safe = strcmp(safe, glob) == 0;
	g_string_append_printf(out, INDENT "%s", prefix);
	for (const char *at = glob; *at; at++) {
		bool plain = (is_safe || g_ascii_isprint(*at)) && !strchr("#\\ ", *at);
		g_string_append_c(out, plain ? *at : '?');
	}
	g_string_append_c(out, '\n');
}

// Valgrind knows an inlined function by its name in the source, with any template arguments.
static char *inlined_glob(const struct location *location)
{
	g_autofree char *name = name_unscoped(location->function);
	g_autofree char *called = g_strconcat(name, "(", NULL);
	g_autofree char *tagged = g_strconcat(name, "[abi:", NULL);
	if (strstr(location->function, called) || strstr(location->function, tagged) ||
	    !strpbrk(location->function, ":<"))
		return g_steal_pointer(&name);
	if (*name == '{') // A closure of Rust's.
		return g_strdup("{*");
	// Rust's symbols do not say whether there are arguments, and an operator may end in '<'.
	bool is_template = strchr(location->function, '(') && !g_str_has_prefix(name, "operator");
	return g_strconcat(name, is_template ? "<*" : "*", NULL);
}

static bool names_function(const char *symbol, const char *function)
{
	g_autofree char *demangled = demangle(symbol);
	return strcmp(demangled, function) == 0;
}

// A constructor or a destructor has symbols that differ in one digit, and Valgrind may pick any.
static void blur_variant(char *symbol, const char *function)
{
	for (char *at = symbol; (at = strpbrk(at, "CD")); at++) {
		char digit = at[1];
		if (digit != '1' && digit != '2')
			continue;
		at[1] = digit == '1' ? '2' : '1';
		at[1] = (char)(names_function(symbol, function) ? '?' : digit);
	}
}

// The numbers of the compiler's clones and the hashes in Rust's symbols change with each build.
static char *symbol_glob(const struct location *location)
{
	g_autofree char *stem = g_strdup(location->linkage_name ?: location->function);
	char *dot = stem;
	for (; (dot = strchr(dot, '.')); *dot++ = '.') {
		*dot = '\0';
		if (names_function(stem, location->function))
			break;
	}
	if (!strstr(stem, "17h"))
		blur_variant(stem, location->function);
	g_autofree char *glob = g_strconcat(stem, dot ? ".*" : "", NULL);
	bool is_v0 = g_str_has_prefix(glob, "_R");
	if (!is_v0 && !strstr(glob, "17h"))
		return g_steal_pointer(&glob);
	g_autoptr(GRegex) hash =
		g_regex_new(is_v0 ? "(?<=Cs)[0-9A-Za-z]{8,11}(?=_)" : "(?<=17h)[0-9a-f]{16}E.*",
			    G_REGEX_RAW, 0, NULL);
	return g_regex_replace_literal(hash, glob, -1, 0, "*", 0, NULL);
}

// A library is named without its directory and its version.
static char *module_glob(const char *name)
{
	const char *version = strstr(name, ".so.");
	return version ? g_strdup_printf("*/%.*s.so*", (int)(version - name), name)
		       : g_strconcat("*/", name, NULL);
}

static void append_function(GString *out, const struct catalog *catalog, uint32_t module,
			    const struct location *location)
{
	g_autofree char *glob = NULL;
	if (module == NO_ID) // Generated code.
		glob = g_strdup("*");
	else if (!location->function)
		glob = module_glob(catalog_module_name(catalog, module));
	else
		glob = location->inlined ? inlined_glob(location) : symbol_glob(location);
	append_line(out, module == NO_ID || location->function ? "fun:" : "obj:", glob);
}

static bool is_startup_code(const struct location *location)
{
	static const char *const prefixes[] = { "__libc_start_", "start_thread", NULL };
	return text_starts_with_any(location->function, prefixes);
}

// This holds the lines that describe a site's callers.
struct callers {
	GString *lines;
	const char *first; // The function or module that the first of them names.
	unsigned count;
	bool follows_unnamed; // Valgrind may show a frame before them that the entry does not name.
};

// A stack of runtime frames alone, as after a tail call, is named to its end. Otherwise its entry
// would also match wherever the program calls those functions, or the allocator.
static void end_at_startup(struct callers *callers, const struct location *location)
{
	g_autofree char *name = name_bare(location->function);
	append_line(callers->lines, "fun:", name);
	if (!callers->count++)
		callers->first = location->function;
}

static void list_callers(struct catalog *catalog, const struct site_info *site, bool with_runtime,
			 struct callers *callers)
{
	bool skipped = callers->follows_unnamed;
	for (uint32_t i = 0; i < site->depth && (i < VALGRIND_FRAMES || !callers->count); i++) {
		const struct frame_info *frame = catalog_symbolize(catalog, site->frames[i]);
		for (uint32_t j = 0; j < frame->location_count; j++) {
			const struct location *location = &frame->locations[j];
			if (is_startup_code(location)) {
				if (with_runtime)
					end_at_startup(callers, location);
				return;
			}
			if (!with_runtime && name_is_runtime(catalog, frame->module, location)) {
				skipped = true;
				continue;
			}
			if (skipped)
				g_string_append(callers->lines, INDENT "...\n");
			skipped = false;
			append_function(callers->lines, catalog, frame->module, location);
			if (!callers->count++)
				callers->first =
					location->function
						?: catalog_module_name(catalog, frame->module);
			if (callers->count == MAX_FUNCTIONS ||
			    g_strcmp0(location->function, "main") == 0)
				return;
		}
	}
}

// The compiler may turn one of these into another, as malloc() and memset() into calloc(), or add
// the size to a delete. Valgrind may show an inner allocator in the place of the one called.
static const char *allocator_glob(const struct allocator_info *allocator)
{
	static const char *const globs[] = { "*align*", "*alloc", "_ZdlPv*", "_ZdaPv*" };
	if (g_str_has_suffix(allocator->symbol, "valloc"))
		return "*al*";
	for (size_t i = 0; i < G_N_ELEMENTS(globs); i++) {
		if (g_pattern_match_simple(globs[i], allocator->symbol))
			return globs[i];
	}
	return allocator->symbol;
}

// `access` is NULL for a call of an allocator.
static char *compose(struct catalog *catalog, const struct site_info *site, const char *title,
		     const char *kind, const struct misuse *access)
{
	const struct allocator_info *allocator = catalog_allocator(catalog, site->allocator);
	g_autoptr(GString) lines = g_string_new(NULL);
	struct callers callers = { lines,
				   .follows_unnamed = access ? access->routine
							     : name_inner_allocator(allocator) };
	list_callers(catalog, site, false, &callers);
	if (!callers.count)
		list_callers(catalog, site, true, &callers);
	if (!callers.count)
		return g_strdup_printf("# A %s has no stack, so no entry can accept it alone.\n",
				       title);

	g_autofree char *name = short_name(callers.first);
	GString *entry = g_string_new(NULL);
	g_string_append_printf(entry, "{\n" INDENT "%s in ", title);
	text_append_safe(entry, name);
	g_string_append_printf(entry, "\n" INDENT "%s\n" INDENT ANY_BUILD_MARK "\n", kind);
	if (!access)
		append_line(entry, "fun:", allocator_glob(allocator));
	g_string_append_printf(entry, "%s}\n", lines->str);
	return g_string_free(entry, FALSE);
}

// From run to run, a stray pointer or the order of a cycle can move a block between these kinds.
char *compose_leak_entry(struct catalog *catalog, const struct site_info *site)
{
	return compose(catalog, site, "leak",
		       "Memcheck:Leak\n" INDENT "match-leak-kinds: definite,indirect,possible",
		       NULL);
}

char *compose_misuse_entry(struct catalog *catalog, const char *title, const struct misuse *misuse)
{
	enum { WIDEST_IN_VALGRIND = 32 };
	if (!misuse_is_access(misuse))
		return compose(catalog, misuse->call, title, "Memcheck:Free", NULL);
	// Valgrind refuses a file with any size but its own.
	uint64_t size = misuse->routine ? 1 : CLAMP(misuse->access_size, 1, WIDEST_IN_VALGRIND);
	g_autofree char *name = text_safe(misuse->routine);
	g_autofree char *kind =
		misuse->is_system_call
			? g_strdup_printf("Memcheck:Param\n" INDENT "%s(buf)", name)
			: g_strdup_printf("Memcheck:Addr%u", 1U << (g_bit_storage(size) - 1));
	return compose(catalog, misuse->call, title, kind, misuse);
}
