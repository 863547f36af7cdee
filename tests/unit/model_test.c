// The counting rules, one at a time.
#include "tests/unit/model_script.h"
#include "tracer/command/ci/fail_on.h"
#include "tracer/protocol/page_rows.h"

#define SECOND UINT64_C(1000000000)

static void test_failed_and_freeing_realloc(void)
{
	struct script script = script_begin();
	uint32_t resize = script_site(&script, REALLOC, "resize");
	script_allocate(&script, resize, 0x1000, 48);
	script_call(&script, (struct call){ .site = resize, .pointer = 0x1000, .size = INT64_MAX });
	script_free(&script, script_site(&script, FREE, "release"), 0);
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->totals.live_bytes, ==, 48);
	g_assert_cmpint(process->failed_calls, ==, 1);

	script_free(&script, resize, 0x1000);
	process = script_profile(&script);
	g_assert_cmpint(process->totals.allocations, ==, 1);
	g_assert_cmpint(process->totals.frees, ==, 1);
	g_assert_cmpint(process->unknown_frees, ==, 0);
	script_end(&script);
}

static void test_address_reused_during_realloc(void)
{
	struct script script = script_begin();
	uint32_t resize = script_site(&script, REALLOC, "resize");
	script_allocate(&script, resize, 0x1000, 10);
	script_call(&script,
		    (struct call){ .site = resize, .pointer = 0x1000, .type = CALL_RESIZING });
	script.thread = 1;
	script_allocate(&script, resize, 0x1000, 7);
	script.thread = 0;
	script_call(
		&script,
		(struct call){ .site = resize, .pointer = 0x1000, .result = 0x2000, .size = 100 });
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->totals.live_bytes, ==, 107);
	g_assert_cmpint(process->totals.frees, ==, 1);
	g_assert_cmpint(process->unknown_frees, ==, 0);
	script_end(&script);
}

static void test_nested_calls(void)
{
	struct script script = script_begin();
	uint32_t make = script_site(&script, MALLOC, "make");
	uint32_t release = script_site(&script, FREE, "release");
	script_call(
		&script,
		(struct call){ .site = make, .result = 0x1000, .size = 9, .type = CALL_NESTED });
	script_free(&script, release, 0x1000);
	script_allocate(&script, make, 0x2000, UINT64_C(10) << 30);
	script_call(&script,
		    (struct call){ .site = release, .pointer = 0x2000, .type = CALL_NESTED });
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->totals.allocations, ==, 1);
	g_assert_cmpint(process->totals.peak_bytes, ==, INT64_C(10) << 30);
	g_assert_cmpint(process->totals.live_bytes, ==, 0);
	g_assert_cmpint(process->unknown_frees, ==, 0);
	script_end(&script);
}

static void test_pools(void)
{
	struct script script = script_begin();
	uint32_t item = script_site(&script, POOL_ALLOC, "item");
	uint32_t put = script_site(&script, POOL_FREE, "put");
	script_allocate(&script, script_site(&script, MALLOC, "chunk"), 0x1000, 1000);
	script_allocate(&script, script_site(&script, SLAB_ALLOC, "slab"), 0x1000, 100);
	script_allocate(&script, item, 0x1000, 10);
	script_allocate(&script, item, 0x1010, 10);
	g_assert_cmpint(script_profile(&script)->totals.live_bytes, ==, 1120);
	script_free(&script, put, 0x1000);
	g_assert_cmpint(script_profile(&script)->totals.live_bytes, ==, 1110);
	// The pool was reset, and hands out the same bytes in other pieces.
	script_allocate(&script, item, 0x1008, 20);
	g_assert_cmpint(script_profile(&script)->totals.live_bytes, ==, 1120);
	script_free(&script, script_site(&script, FREE, "release"), 0x1000);
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->totals.live_blocks, ==, 0);
	g_assert_cmpuint(process->misuse_count, ==, 0);
	script_end(&script);
}

static void test_misuse(void)
{
	struct script script = script_begin();
	uint32_t first = script_site(&script, FREE, "first");
	uint32_t second = script_site(&script, FREE, "second");
	script_allocate(&script, script_site(&script, NEW, "make"), 0x1000, 64);
	script_free(&script, second, 0x1010);
	script_free(&script, first, 0x1000);
	script_free(&script, second, 0x1000);
	script_call(&script,
		    (struct call){ .site = second, .pointer = 0x1000, .type = CALL_FATAL });
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpuint(process->misuse_count, ==, 3);
	g_assert_cmpint(process->misuses[0].kind, ==, MISUSE_INTERIOR_FREE);
	g_assert_cmpint(process->misuses[1].kind, ==, MISUSE_MISMATCHED_FREE);
	const struct misuse *twice = &process->misuses[2];
	g_assert_cmpint(twice->kind, ==, MISUSE_DOUBLE_FREE);
	g_assert_cmpint(twice->count, ==, 1);
	g_assert_cmpuint(twice->first_free->id, ==, first);
	g_assert_true(twice->fatal);
	script_end(&script);
}

static void test_innocent_frees(void)
{
	struct script script =
		script_begin_as((struct process_info){ .origin = ORIGIN_ATTACH }, true);
	uint32_t release = script_site(&script, FREE, "release");
	uint32_t in_libc = script_frame(&script, LIBC, (struct location){ 0 });
	script_free(&script, release, 0x9000);
	script_allocate(&script, script_site(&script, MALLOC, "make"), 0x1000, 64);
	script_free(&script, release, 0x1000);
	// A correct free dies of earlier corruption; a thread's cache is flushed.
	script_call(&script,
		    (struct call){ .site = release, .pointer = 0x1000, .type = CALL_FATAL });
	script_free(&script, script_stack(&script, FREE, &in_libc, 1), 0x1000);
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpuint(process->misuse_count, ==, 0);
	g_assert_cmpint(process->unknown_frees, ==, 1);
	script_end(&script);
}

static void test_growth_and_timeline(void)
{
	struct script script = script_begin();
	uint32_t pool = script_site(&script, MALLOC, "pool");
	uint32_t drip = script_site(&script, MALLOC, "drip");
	script.time = SECOND;
	script_allocate(&script, pool, 0x10000000, 1 << 26);
	for (uint64_t i = 0; i < 100000; i++) {
		script.time += SECOND / 10;
		script_allocate(&script, drip, 0x1000 + 128 * i, 100);
	}
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->sites[pool].totals.growth, ==, 0);
	g_assert_cmpfloat_with_epsilon((double)process->sites[drip].totals.growth, 1000, 5);
	g_assert_cmpuint(process->sample_count, <, 400);
	g_assert_cmpint(process->timeline[process->sample_count - 1].peak_bytes, ==,
			process->totals.peak_bytes);
	script_end(&script);
}

static void test_pinned_pages(void)
{
	struct script script = script_begin();
	uint32_t pin = script_site(&script, MALLOC, "pin");
	for (uint64_t page = 1; page <= 10; page++) {
		script_allocate(&script, pin, page * HEAP_PAGE_SIZE, 16);
		script_allocate(&script, pin, page * HEAP_PAGE_SIZE + 32, 16);
	}
	script_allocate(&script, script_site(&script, MALLOC, "large"), 10 * HEAP_PAGE_SIZE + 64,
			3 * HEAP_PAGE_SIZE);
	script_send(&script, (struct event){ EVENT_END, .end.kind = END_EXIT });
	const struct profile_process *process = script_profile(&script);
	g_assert_cmpint(process->occupied_pages, ==, 13);
	g_assert_cmpint(process->pinned_pages, ==, 9);
	g_assert_cmpint(process->sites[pin].totals.pinned_pages, ==, 9);
	script_end(&script);
}

static enum judgement outcome(struct script *script)
{
	script_profile(script);
	g_autoptr(GString) reasons = g_string_new(NULL);
	return fail_on_judge(&(struct fail_on){ .chosen[FAIL_ON_LEAK] = true }, script->profile,
			     NULL, reasons);
}

static void test_no_false_all_clear(void)
{
	struct script script = script_begin();
	g_assert_cmpint(outcome(&script), ==, JUDGED_UNKNOWN);
	script_send(&script, (struct event){ .type = EVENT_VERDICT });
	g_assert_cmpint(outcome(&script), ==, JUDGED_CLEAN);
	script_allocate(&script, script_site(&script, MALLOC, "late"), 0x1000, 1);
	g_assert_cmpint(outcome(&script), ==, JUDGED_UNKNOWN);
	script_send(&script, (struct event){ .type = EVENT_VERDICT });
	script_send(&script, (struct event){ EVENT_NOTE, .note = { "unseen", .blind = true } });
	g_assert_cmpint(outcome(&script), ==, JUDGED_UNKNOWN);
	script_end(&script);

	script = script_begin_as((struct process_info){ 0 }, false);
	script_send(&script, (struct event){ .type = EVENT_VERDICT });
	g_assert_cmpint(outcome(&script), ==, JUDGED_UNKNOWN);
	g_assert_false(script_profile(&script)->checked);
	g_assert_cmpuint(script_profile(&script)->note_count, ==, 1);
	script_end(&script);
}

static void test_undefined_ids(void)
{
	static const uint32_t frame = 99;
	static const struct call calls[] = { { .site = 99 }, { .thread = 99 }, { .type = 99 } };
	g_autoptr(GString) bytes = g_string_new(NULL);
	struct page_packer pages = { .bytes = bytes };
	page_rows_add(&pages, (struct page_accesses){ .site = 99 });
	static const struct leak_group group = { .kind = 99 };
	const struct event events[] = {
		{ .type = 99 },
		{ EVENT_NOTE, .process = 99 },
		{ EVENT_MODULE, .module.id = 99 },
		{ EVENT_FRAME, .frame = { .id = 2, .module = 99 } },
		{ EVENT_HOOKED, .hooked = 99 },
		{ EVENT_IMAGE, .image.module = 99 },
		{ EVENT_THREAD, .thread.id = 99 },
		{ EVENT_SITE, .site = { .id = 1, .frames = &frame, .depth = 1 } },
		{ EVENT_CALLS, .calls = { &calls[0], 1 } },
		{ EVENT_CALLS, .calls = { &calls[1], 1 } },
		{ EVENT_CALLS, .calls = { &calls[2], 1 } },
		{ EVENT_ACCESSES, .accesses.pages = page_rows_of(&pages) },
		{ EVENT_VERDICT, .verdict = { .groups = &group, .group_count = 1 } },
		{ EVENT_END, .end.kind = 99 },
	};
	struct script script = script_begin();
	script_site(&script, MALLOC, "make");
	for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
		g_autoptr(GError) error = NULL;
		g_assert_false(model_consume(script.model, &events[i], &error));
		g_assert_true(g_pattern_match_simple("* 99 *", error->message));
	}
	script_end(&script);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/model/failed-and-freeing-realloc", test_failed_and_freeing_realloc);
	g_test_add_func("/model/address-reused-during-realloc", test_address_reused_during_realloc);
	g_test_add_func("/model/nested-calls", test_nested_calls);
	g_test_add_func("/model/pools", test_pools);
	g_test_add_func("/model/misuse", test_misuse);
	g_test_add_func("/model/innocent-frees", test_innocent_frees);
	g_test_add_func("/model/growth-and-timeline", test_growth_and_timeline);
	g_test_add_func("/model/pinned-pages", test_pinned_pages);
	g_test_add_func("/model/no-false-all-clear", test_no_false_all_clear);
	g_test_add_func("/model/undefined-ids", test_undefined_ids);
	return g_test_run();
}
