// The text and JSON reports of made-up runs.
#include <stdlib.h>
#include <string.h>

#include "tests/unit/model_script.h"
#include "tracer/base/short_name.h"
#include "tracer/command/findings/library_code.h"
#include "tracer/command/report/json.h"
#include "tracer/command/report/text_report.h"
#include "tracer/protocol/page_rows.h"

static char *render(const struct profile *profile, bool json)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (json)
		report_json(profile, out);
	else
		report_text(profile, (struct text_settings){ .width = TEXT_WIDTH }, out);
	fclose(out);
	g_test_message("%s", text);
	g_assert_true(g_utf8_validate(text, (gssize)size, NULL));
	g_assert_null(strchr(text, '\033'));
	return text;
}

// Loses 2 KiB in `function`, touches it, and leaves another block untouched.
static struct script leaky_run(const char *function, bool selective)
{
	struct script script =
		script_begin_as((struct process_info){ .selective = selective }, true);
	uint32_t site = script_site(&script, MALLOC, function);
	script.thread = 1;
	script_allocate(&script, site, 0x1000, 2048);
	script.time = 5000000;
	script_allocate(&script, script_site(&script, MALLOC, "idle"), 0x2000, 100);
	g_autoptr(GString) bytes = g_string_new(NULL);
	struct page_packer pages = { .bytes = bytes };
	page_rows_add(&pages, (struct page_accesses){ 0x1000, site, { 3, 1, 24, 8 } });
	page_rows_add(&pages, (struct page_accesses){ 0x1000, site, { 1, 0, 8, 0 } });
	struct accessor accessor = { .loads = 4, .stores = 1 };
	script_send(&script,
		    (struct event){ EVENT_ACCESSES, .accesses = { page_rows_of(&pages), &accessor,
								  .accessor_count = 1 } });
	struct leak_group group = { site, 1, LEAK_LOST, 1, .bytes = 2048 };
	script_send(&script,
		    (struct event){ EVENT_VERDICT,
				    .verdict = { &group, 1, .resident_heap_bytes = 8192 } });
	script_send(&script, (struct event){ EVENT_END, .end = { 6000000, END_EXIT, 3 } });
	script_profile(&script);
	return script;
}

static void test_text_order(void)
{
	struct script script = leaky_run("forget\033[2J\xff", false);
	g_autofree char *text = render(script.profile, false);
	g_assert_true(g_pattern_match_simple(
		"*./app -v (pid 100) exited with 3*2.00 KiB lost in 1 block*"
		"Leaks*worker (101)*forget\\x1b[2J\\xff app.c:10*main app.c:90*Held at the peak*"
		"Most allocations*Hottest pages*4 loads*0x1000*Source lines*never touched*idle*"
		"Hooked malloc*libc.so.6*",
		text));
	script_end(&script);
}

static void test_text_of_a_difference(void)
{
	struct script script = leaky_run("forget", false);
	script.profile->base = "old.trace";
	script.profile->processes[0].sites[1].totals.peak_bytes = -4096;
	g_autofree char *text = render(script.profile, false);
	g_assert_true(g_pattern_match_simple(
		"*old.trace*+2.00 KiB lost*Held at the peak*-4.00 KiB*idle*+2.00 KiB*forget*",
		text));
	script_end(&script);
}

static void test_json(void)
{
	static const char *const parts[] = {
		"\"function\":\"quote\\\"\\\\\\u000a/\xef\xbf\xbd\"",
		"\"end\":{\"exit_code\":3}",
		"\"lost\":{\"blocks\":1,\"bytes\":2048}",
		"\"pages\":[{\"address\":\"0x1000\",\"loads\":4,\"stores\":1,",
		"\"heat_discount\":0,\"sites\":[0]}]",
		"\"bytes_loaded\":32,",
		"\"live_blocks\":1,\"loads\":null,",
	};
	struct script script = leaky_run("quote\"\\\n/\xff", true);
	g_autofree char *text = render(script.profile, true);
	g_assert_cmpstr(strchr(text, '\n'), ==, "\n");
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		g_assert_nonnull(strstr(text, parts[i]));
	script_end(&script);
}

static void test_short_names(void)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "ns::make(int) const", "ns::make" },
		{ "void std::vector<int, std::allocator<int> >::grow<int>(int&&)",
		  "std::vector::grow" },
		{ "(anonymous namespace)::load(char const*) [clone .cold]", "load" },
		{ "operator new[](unsigned long)", "operator new[]" },
		{ "std::ostream& ns::operator<< <int>(std::ostream&, int)", "ns::operator<<" },
		{ "std::string std::operator+<char, std::allocator<char> >(char const*, int)",
		  "std::operator+" },
		{ "bool ns::operator==<int>(int, int)", "ns::operator==" },
		{ "ns::operator<<(int)", "ns::operator<<" },
		{ "ns::operator<<", "ns::operator<<" },
		{ "table::operator[](int)", "table::operator[]" },
		{ "run()::{lambda(int)#1}::operator()(int) const", "run::{lambda#1}::operator()" },
		{ "<app::Tree as core::clone::Clone>::clone",
		  "<app::Tree as core::clone::Clone>::clone" },
		{ "std::thread::spawn::<app::main::{closure#0}, ()>", "std::thread::spawn" },
		{ "std::rt::lang_start::<()>::{closure#0}", "std::rt::lang_start::{closure#0}" },
		{ "<app::Tree<u8> as app::Grow<fn() -> u8>>::grow::<u8>",
		  "<app::Tree as app::Grow>::grow" },
		{ "(((", "(((" },
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = short_name(cases[i][0]);
		g_assert_cmpstr(name, ==, cases[i][1]);
	}
}

static void test_wrappers(void)
{
	static const char *const wrappers[] = { "xmalloc",
						"xreallocarray",
						"os::malloc(unsigned long, MEMFLAGS)",
						"g_malloc0_n",
						"PyMem_RawMalloc",
						"sqlite3Malloc",
						"sqlite3DbMallocRawNN",
						"Perl_safesysrealloc",
						"zmalloc.part.0",
						"llvm::User::operator new(unsigned long)" };
	static const char *const others[] = {
		"main",		 "node_alloc",	    "prealloc",
		"malloc_stress", "reallocate_rows", "Malloc::report()"
	};
	for (size_t i = 0; i < G_N_ELEMENTS(wrappers); i++)
		g_assert_true(location_is_library(&(struct location){ .function = wrappers[i] }));
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
		g_assert_false(location_is_library(&(struct location){ .function = others[i] }));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/report/text-order", test_text_order);
	g_test_add_func("/report/text-of-a-difference", test_text_of_a_difference);
	g_test_add_func("/report/wrappers", test_wrappers);
	g_test_add_func("/report/json", test_json);
	g_test_add_func("/report/short-names", test_short_names);
	return g_test_run();
}
