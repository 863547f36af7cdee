// Suppression files, as people save them, against one stack.
#include <string.h>

#include "tests/unit/model_script.h"
#include "tracer/command/suppressions/suppressor.h"

enum { LOST = 1 << LEAK_LOST, REACHABLE = 1 << LEAK_REACHABLE, BOTH = LOST | REACHABLE };

#define ENTRY(lines) "{\n  name\n  Memcheck:Leak\n" lines "}\n"
#define MARK "# ptrace-mtrace: any build\n"

static void test_matching(void)
{
	static const struct {
		const char *text;
		unsigned suppressed;
	} cases[] = {
		{ "leak:ns::make", LOST },
		{ "leak:^ns::make(int)$", LOST },
		{ "leak:^make", 0 },
		{ "leak:ns*int", LOST },
		{ "leak:n?::make", 0 },
		{ "leak: ns::make", LOST },
		{ "leak:\t^ns::make(int)$ # why", LOST },
		{ "leak:ns::make# why", LOST },
		{ "leak:ns::make#1", 0 },
		{ "misuse:ns::make", 0 },
		{ "{ # why\n x\n Memcheck:Leak # why\n fun: _Znwm # why\n} # why", BOTH },
		{ ENTRY("fun:_Znwm\nfun:_ZN2ns4makeEi.constprop.1\n"), BOTH },
		{ ENTRY("fun:_Znwm\n...\nfun:operator[]\n"), 0 },
		{ ENTRY(MARK "fun:_Znwm\n...\nfun:make\nfun:operator[]\n"), BOTH },
		{ ENTRY(MARK "...\nfun:make\n"), BOTH },
		{ ENTRY(MARK "fun:_Znwm\n...\nfun:main\n"), 0 },
		{ "{\nx\nMemcheck:Free\nfun:*\n}", 0 },
		{ "leak:src/list.cc", LOST },
		{ "leak:bin/app$", LOST },
		{ "leak:libstdc++", 0 },
		{ "leak:operator[]", LOST },
		{ "\xef\xbb\xbf# note\r\n\r\n\trace:main\r\n  leak:main  \r\n", LOST },
		{ "# only a comment", 0 },
		{ ENTRY("fun:_Znwm\nfun:_ZN2ns4makeEi\n"), BOTH },
		{ ENTRY("fun:_ZN2ns4makeEi\n"), 0 },
		{ ENTRY("fun:_Znw?\n...\nfun:main\n"), BOTH },
		{ ENTRY("...\nfun:*\nfun:main\n...\n"), BOTH },
		{ ENTRY("...\nfun:main\nfun:*\n"), 0 },
		{ ENTRY("...\nfun:mai\n"), 0 },
		{ ENTRY("obj:*/vgpreload_memcheck*.so\nobj:/bin/app\n"), BOTH },
		{ ENTRY("...\nsrc:list.cc:12\n"), BOTH },
		{ ENTRY("...\nsrc:list.cc:13\n"), 0 },
		{ ENTRY("match-leak-kinds: possible, reachable\n# why\nfun:*\n"), REACHABLE },
		{ ENTRY("match-leak-kinds: none\nfun:*\n"), 0 },
		{ "{\nx\nMemcheck:Param\nwrite(buf)\nfun:*\n}\n{\ny\nHelgrind:Race\nfun:*\n}", 0 },
		{ "{\r\n x\r\n drd,Memcheck:Leak\r\n fun:*\r\n}", BOTH },
	};
	struct script script = script_begin();
	uint32_t frames[] = {
		script_frame(&script, APP,
			     (struct location){ "ns::make(int)", "_ZN2ns4makeEi", "/src/list.cc",
						12, true }),
		script_frame(&script, APP,
			     (struct location){ .function = "table::operator[](int)" }),
		script_frame(&script, APP, (struct location){ .function = "main" }),
	};
	const struct site_info *site =
		model_site(script.model, 0, script_stack(&script, NEW, frames, 3));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_test_message("case %zu", i);
		struct suppressions *suppressions = suppressions_new();
		g_assert_true(suppressions_parse(suppressions, "f", cases[i].text,
						 strlen(cases[i].text), NULL));
		struct suppressor *suppressor =
			suppressor_new(suppressions, model_catalog(script.model));
		g_assert_cmpuint(suppressor_match_leaks(suppressor, site, BOTH), ==,
				 cases[i].suppressed);
		suppressor_free(suppressor);
		suppressions_free(suppressions);
	}
	script_end(&script);
}

static void test_malformed(void)
{
	static const char *const cases[][2] = {
		{ "leak:a\r\n\r\nleek:b", "f:3: expected leak:PATTERN*found 'leek:b'" },
		{ "leak:", "f:1: *needs a pattern*" },
		{ "leak: # why", "f:1: *needs a pattern*" },
		{ "}", "f:1: expected*" },
		{ "\n{\nname\nMemcheck:Leak\nfun:a\n", "f:2: *no closing*" },
		{ "{\nname\nMemcheck:Leak\nfun:a\n" ENTRY("fun:b\n"), "f:1: *no closing*" },
		{ "{\nMemcheck:Leak\nfun:a\n}", "f:3: expected a name*" },
		{ "{\n}", "f:2: expected a name*" },
		{ ENTRY("...\n"), "f:5: *at least one*" },
		{ ENTRY("fn:a\n"), "f:4: expected fun:*" },
		{ ENTRY("match-leak-kinds: lost\nfun:a\n"), "f:4: expected definite*found 'lost'" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct suppressions *suppressions = suppressions_new();
		g_autoptr(GError) error = NULL;
		g_assert_false(suppressions_parse(suppressions, "f", cases[i][0],
						  strlen(cases[i][0]), &error));
		g_test_message("%s", error->message);
		g_assert_true(g_pattern_match_simple(cases[i][1], error->message));
		suppressions_free(suppressions);
	}
}

static void test_nul_byte(void)
{
	static const char text[] = "leak:a\n\nleak:b\0c\n";
	struct suppressions *suppressions = suppressions_new();
	g_autoptr(GError) error = NULL;
	g_assert_false(suppressions_parse(suppressions, "f", text, sizeof(text) - 1, &error));
	g_assert_true(g_str_has_prefix(error->message, "f:3: a NUL byte"));
	suppressions_free(suppressions);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/suppressions/matching", test_matching);
	g_test_add_func("/suppressions/malformed", test_malformed);
	g_test_add_func("/suppressions/nul-byte", test_nul_byte);
	return g_test_run();
}
