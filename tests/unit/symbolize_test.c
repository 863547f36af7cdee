// Checks names and lines against llvm-symbolizer, in separate debug files, and in damaged files.
#include <string.h>
#include <unistd.h>

#include "tests/unit/scratch.h"
#include "unwind/demangle.h"
#include "unwind/symbolize.h"
#include "unwind/unwind_rule.h"

#define SOURCE " -O2 -o program \"$PROGRAMS/inlining.cc\""
#define SPLIT_OFF "; objcopy --only-keep-debug program program.debug"

// Each rule leaves `program`, and in `reference` the same code with DWARF that LLVM reads.
static const struct build {
	const char *name;
	const char *compile;
	const char *alter;
} builds[] = {
	{ "gcc", "g++ -g", "" },
	{ "dwarf4-non-pie", "g++ -gdwarf-4 -no-pie -ffunction-sections -Wl,--gc-sections", "" },
	{ "lto", "g++ -g -flto", "" },
	{ "clang-lld", "clang++ -g -fuse-ld=lld", "" },
	{ "split-gcc", "g++ -gdwarf-4 -gsplit-dwarf", "" },
	{ "split-clang",
	  "clang++ -g -gsplit-dwarf -c -O2 -o split.o \"$PROGRAMS/inlining.cc\"; clang++ split.o "
	  "-o program #",
	  "" },
	{ "zlib", "g++ -g", "objcopy --compress-debug-sections=zlib program" },
	{ "zlib-gnu", "g++ -g", "objcopy --compress-debug-sections=zlib-gnu program" },
	{ "zstd", "g++ -g", "objcopy --compress-debug-sections=zstd program" },
	{ "dwz", "g++ -g", "cp program twin; dwz -m shared.debug program twin" },
	{ "debuglink", "g++ -g -Wl,--build-id=none",
	  "objcopy --only-keep-debug program program.debug;"
	  "objcopy --strip-all --add-gnu-debuglink=program.debug program" },
};

static void collect_offsets(const struct symbol *symbol, void *offsets)
{
	if (!strstr(symbol->name, "main") && !strstr(symbol->name, "shapes"))
		return;
	for (uint64_t offset = symbol->offset; offset < symbol->offset + symbol->size; offset++)
		g_array_append_val(offsets, offset);
}

static GArray *function_offsets(const char *name)
{
	struct module *module = open_module(name);
	GArray *offsets = g_array_new(false, false, sizeof(uint64_t));

	module_each_function(module, false, collect_offsets, offsets);
	module_unref(module);
	g_assert_cmpuint(offsets->len, >, 100);
	return offsets;
}

// The form in which llvm-symbolizer prints the lines of an address.
static char *describe(struct module *module, uint64_t offset)
{
	struct location found[MAX_INLINE_DEPTH];
	size_t count = symbolize(module, offset, found);
	GString *text = g_string_new("");

	for (size_t i = 0; i < count; i++) {
		g_assert_nonnull(found[i].function);
		g_assert_true(found[i].inlined == (i + 1 < count));
		g_string_append_printf(text, "%s%s:%u", i ? "\n" : "", found[i].file,
				       found[i].line);
	}
	return g_string_free(text, false);
}

static GStrv ask_llvm(const GArray *offsets)
{
	g_autoptr(GString) list = g_string_new("");

	for (size_t i = 0; i < offsets->len; i++)
		g_string_append_printf(list, " %#lx", g_array_index(offsets, uint64_t, i));

	g_autofree char *output = shell_output(
		"llvm-symbolizer --obj=reference --functions=none %s | sed 's/:[0-9]*$//'",
		list->str);

	return g_strsplit(output, "\n\n", 0);
}

static void test_lines(const void *data)
{
	const struct build *build = data;

	shell("%s" SOURCE "\ncp program reference; %s", build->compile, build->alter);

	g_autoptr(GArray) offsets = function_offsets("reference");
	g_auto(GStrv) expected = ask_llvm(offsets);
	struct module *module = open_module("program");

	for (size_t i = 0; i < offsets->len; i++) {
		g_autofree char *actual = describe(module, g_array_index(offsets, uint64_t, i));

		g_assert_cmpstr(actual, ==, expected[i]);
	}
	module_unref(module);
}

// Where the function that `reference` calls main begins, according to `program`.
static struct location locate_main(struct module **ret_module)
{
	g_autofree char *address = shell_output("nm reference | grep ' T main$'");
	struct location found[MAX_INLINE_DEPTH];

	*ret_module = open_module("program");
	return found[symbolize(*ret_module, g_ascii_strtoull(address, NULL, 16), found) - 1];
}

static void test_mini_debug_info(void)
{
	struct module *module;

	shell("g++" SOURCE "; cp program reference; objcopy --only-keep-debug program mini;"
	      "xz -f mini; objcopy --strip-all --add-section .gnu_debugdata=mini.xz program");
	g_assert_cmpstr(locate_main(&module).function, ==, "main");
	module_unref(module);
}

static void test_stale_debug_file(void)
{
	struct module *module;

	shell("g++ -g" SOURCE " -DOLD -O1" SPLIT_OFF "; g++ -g" SOURCE "; cp program reference;"
	      "objcopy --strip-all --add-gnu-debuglink=program.debug program");
	g_assert_null(locate_main(&module).function);
	module_unref(module);
}

static void test_public_names(void)
{
	static const char *const names[] = { "malloc", "free", "strdup", "fopen", "getline" };
	struct module *module = open_module(library_path("libc.so.6"));
	const struct link_map *libc = dlopen("libc.so.6", RTLD_LAZY);

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		struct location found[MAX_INLINE_DEPTH];
		uint64_t offset = (uintptr_t)dlsym((void *)libc, names[i]) - libc->l_addr;
		const struct location *outermost = &found[symbolize(module, offset, found) - 1];

		g_assert_cmpstr(outermost->function, ==, names[i]);
		// From libc6-dbg, by build id.
		g_assert_true(g_str_has_suffix(outermost->file, ".c"));
	}
	module_unref(module);
}

static void test_demangle(void)
{
	static const char *const names[][2] = {
		{ "plain", "plain" },
		{ "f.constprop.0.cold", "f" },
		{ "nested.1", "nested" },
		{ "_ZL4loadv.__uniq.1234", "load()" },
		{ "main.coldStart", "main.coldStart" },
		{ "_ZN6shapes3boxIiEC2Ei.part.0", "shapes::box<int>::box(int)" },
		{ "_ZN3std2rt10lang_start17h0123456789abcdefE", "std::rt::lang_start" },
		{ "_RNvCs1234_7mycrate4leak", "mycrate::leak" },
		{ "_Znot_a_name", "_Znot_a_name" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *name = demangle(names[i][0]);

		g_assert_cmpstr(name, ==, names[i][1]);
	}
}

// Each parameter is a template of the one before it, twice.
static void test_exponential_name(void)
{
	g_autoptr(GString) symbol = g_string_new("_Z1f1aIiiE");

	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		g_string_append_printf(symbol, "S_IS%c_S%c_E", *digit, *digit);

	g_autofree char *name = demangle(symbol->str);

	g_assert_cmpstr(name, ==, symbol->str);
}

static void ignore_symbol(const struct symbol *symbol, void *context G_GNUC_UNUSED)
{
	g_assert_cmpstr(symbol->name, !=, "");
}

static void use_everything(struct module *module, const GArray *offsets)
{
	struct location found[MAX_INLINE_DEPTH];

	g_assert_nonnull(module_soname(module));
	module_each_function(module, true, ignore_symbol, NULL);
	for (size_t i = 0; i < offsets->len; i += 23) {
		uint64_t offset = g_array_index(offsets, uint64_t, i);

		g_assert_cmpuint(module_unwind_rule(module, offset, i % 2).kind, <=,
				 UNWIND_COMPLEX);
		g_assert_cmpuint(symbolize(module, offset, found), >=, 1);
	}
	module_unref(module);
}

static void test_truncated(void)
{
	shell("g++ -g" SOURCE);

	g_autoptr(GArray) offsets = function_offsets("program");
	struct module *module = open_module("program");

	shell(": >program");
	use_everything(module, offsets);
}

// libelf 0.188 does not release the sections of some damaged files.
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libelf.so";
}

static void test_mutated(void)
{
	g_autofree char *path = scratch_path("program");
	g_autofree char *original = NULL;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	size_t size;

	shell("g++ -g -Wl,-z,noseparate-code,-z,norelro" SOURCE);
	g_assert_true(g_file_get_contents(path, &original, &size, NULL));

	g_autoptr(GArray) offsets = function_offsets("program");

	for (int round = 0; round < (g_test_thorough() ? 100000 : 1000); round++) {
		g_autofree char *contents = g_memdup2(original, size);

		for (int i = 0; i < 1 << round % 8; i++)
			contents[g_rand_int(random) % size] = (char)g_rand_int(random);

		struct module *module = module_open(open_memory_file(contents, size), path, -1);

		if (module)
			use_everything(module, offsets);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
		g_autofree char *path = g_strconcat("/symbolize/lines/", builds[i].name, NULL);

		g_test_add_data_func(path, &builds[i], test_lines);
	}
	g_test_add_func("/symbolize/mini-debug-info", test_mini_debug_info);
	g_test_add_func("/symbolize/stale-debug-file", test_stale_debug_file);
	g_test_add_func("/symbolize/public-names", test_public_names);
	g_test_add_func("/symbolize/demangle", test_demangle);
	g_test_add_func("/symbolize/exponential-name", test_exponential_name);
	g_test_add_func("/symbolize/truncated", test_truncated);
	g_test_add_func("/symbolize/mutated", test_mutated);
	return run_tests_in_scratch();
}
