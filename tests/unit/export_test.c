// The streaming exports, on orders of events that a real program gives only by chance.
#include <stdio.h>

#include "tests/unit/model_script.h"
#include "tracer/command/export/heaptrack.h"
#include "tracer/command/export/mtrace.h"

// Each allocator has one site, with the same id and no stack.
struct scene {
	const char *name;
	enum process_origin origin;
	struct call calls[5];
	size_t call_count;
	const char *mtrace;
	const char *heaptrack;
};

static const struct scene scenes[] = {
	{ "/export/realloc-overtaken-by-another-thread",
	  ORIGIN_EXEC,
	  { { .site = MALLOC, .size = 1, .result = 0x100 },
	    { .site = REALLOC, .pointer = 0x100, .type = CALL_RESIZING },
	    { .site = MALLOC, .size = 2, .result = 0x100, .thread = 1 },
	    { .site = REALLOC, .pointer = 0x100, .size = 3, .result = 0x200 } },
	  4,
	  "+ 0x100 0x1\n- 0x100\n+ 0x100 0x2\n+ 0x200 0x3\n",
	  "a 1 0\n+ 1\n- 1\na 2 0\n+ 2\na 3 0\n+ 3\n" },
	{ "/export/pool-block-at-the-address-of-its-chunk",
	  ORIGIN_EXEC,
	  { { .site = MALLOC, .size = 0x40, .result = 0x100 },
	    { .site = POOL_ALLOC, .size = 8, .result = 0x100 },
	    { .site = FREE, .pointer = 0x100 } },
	  3,
	  "+ 0x100 0x40\n+ 0x8000000000000100 0x8\n- 0x8000000000000100\n- 0x100\n",
	  "a 40 0\n+ 1\na 8 0\n+ 2\n- 2\n- 1\n" },
	{ "/export/nested-calls-are-not-counted",
	  ORIGIN_EXEC,
	  { { .site = MALLOC, .size = 1, .result = 0x100, .type = CALL_NESTED },
	    { .site = MALLOC, .size = 1, .type = CALL_NESTED },
	    { .site = FREE, .pointer = 0x100 } },
	  3,
	  "",
	  "" },
	{ "/export/unknown-free-is-an-error",
	  ORIGIN_EXEC,
	  { { .site = FREE, .pointer = 0x100 } },
	  1,
	  "- 0x100\n",
	  "" },
	{ "/export/blocks-from-before-an-attach",
	  ORIGIN_ATTACH,
	  { { .site = FREE, .pointer = 0x100 },
	    { .site = REALLOC, .pointer = 0x200, .size = 1, .result = 0x200 } },
	  2,
	  "+ 0x200 0x1\n",
	  "a 1 0\n+ 1\n" },
	{ "/export/sizes-that-differ-above-32-bits",
	  ORIGIN_EXEC,
	  { { .site = MALLOC, .size = 0x100000000, .result = 0x100 },
	    { .site = MALLOC, .size = 0, .result = 0x200000000 },
	    { .site = FREE, .pointer = 0x100 } },
	  3,
	  "+ 0x100 0x100000000\n+ 0x200000000 0x0\n- 0x100\n",
	  "a 100000000 0\n+ 1\na 0 0\n+ 2\n- 1\n" },
};

static void check_export(const struct scene *scene, struct sink *(*create)(struct model *, FILE *),
			 const char *expected)
{
	g_autofree char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	struct script script =
		script_begin_as((struct process_info){ .origin = scene->origin }, true);
	struct sink *sink = create(script.model, out);
	for (uint32_t allocator = 0; allocator < ALLOCATOR_COUNT; allocator++)
		script_stack(&script, allocator, NULL, 0);
	script_send(&script,
		    (struct event){ EVENT_CALLS, .calls = { scene->calls, scene->call_count } });
	fclose(out);
	g_assert_cmpstr(text, ==, expected);
	sink->destroy(sink);
	script_end(&script);
}

static void test_scene(const void *data)
{
	const struct scene *scene = data;
	check_export(scene, mtrace_sink_new, scene->mtrace);
	check_export(scene, heaptrack_sink_new, scene->heaptrack);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(scenes); i++)
		g_test_add_data_func(scenes[i].name, &scenes[i], test_scene);
	return g_test_run();
}
