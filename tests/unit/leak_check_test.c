// The leak check on a made-up address space that lies within this process.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/model_script.h"
#include "tracer/allocators/internals/jemalloc_cache.h"
#include "tracer/allocators/internals/main_arena.h"
#include "tracer/base/ranges.h"
#include "tracer/command/leaks/leak_check.h"
#include "tracer/protocol/chunk_header.h"

enum { WORDS = HEAP_PAGE_SIZE / 8, BLOCK_WORDS = 8, BLOCK_SIZE = 48 };
enum { STACK, GLOBALS, DEVICE, HEAP, PAGE_COUNT };

struct space {
	struct script script;
	uint64_t (*pages)[WORDS];
	struct mapping mappings[PAGE_COUNT];
	struct range heap;
	struct snapshot snapshot;
};

static uint64_t address_of(const uint64_t *word)
{
	return (uintptr_t)word;
}

static void space_begin(struct space *space, enum process_origin origin)
{
	space->script = script_begin_as((struct process_info){ .origin = origin }, true);
	space->pages = mmap(NULL, PAGE_COUNT * HEAP_PAGE_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (size_t i = 0; i < PAGE_COUNT; i++)
		space->mappings[i] =
			(struct mapping){ .start = address_of(space->pages[i]),
					  .end = address_of(space->pages[i + 1]),
					  .protection = PROT_READ | PROT_WRITE,
					  .name = i == DEVICE ? "/dev/dri/card0" : "" };
	space->heap = (struct range){ space->mappings[HEAP].start, space->mappings[HEAP].end };
	space->snapshot = (struct snapshot){ .memory_fd = open("/proc/self/mem", O_RDONLY),
					     .pagemap_fd = open("/proc/self/pagemap", O_RDONLY),
					     .mappings = space->mappings,
					     .mapping_count = PAGE_COUNT,
					     .allocator_memory = &space->heap,
					     .allocator_memory_count = 1 };
}

static void space_end(struct space *space)
{
	close(space->snapshot.memory_fd);
	close(space->snapshot.pagemap_fd);
	munmap(space->pages, PAGE_COUNT * HEAP_PAGE_SIZE);
	script_end(&space->script);
}

// Each block has a site of its own.
static uint64_t *place(struct space *space, uint32_t allocator, uint64_t *block, uint64_t size)
{
	script_allocate(&space->script, script_site(&space->script, allocator, "make"),
			address_of(block), size);
	block[0] = 0;
	return block;
}

static uint64_t *new_block(struct space *space)
{
	return place(space, MALLOC, space->pages[HEAP] + BLOCK_WORDS * space->script.site_count,
		     BLOCK_SIZE);
}

// `expected` has the initial of each live block's kind, in order of allocation.
static void assert_kinds(struct space *space, const char *expected)
{
	struct verdict verdict;
	g_assert_true(leak_check(space->script.model, 0, &space->snapshot, &verdict, NULL));
	g_autoptr(GString) kinds = g_string_new(NULL);
	for (uint32_t site = 0; site < space->script.site_count; site++) {
		for (size_t i = 0; i < verdict.group_count; i++) {
			if (verdict.groups[i].site == site)
				g_string_append_c(kinds, leak_kind_name(verdict.groups[i].kind)[0]);
		}
	}
	g_assert_cmpstr(kinds->str, ==, expected);
	verdict_clear(&verdict);
}

static void test_kinds(void)
{
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	uint64_t *blocks[10];
	for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
		blocks[i] = new_block(&space);
	uint64_t *globals = space.pages[GLOBALS];
	globals[0] = address_of(blocks[0]);
	blocks[0][1] = address_of(blocks[1]);
	globals[1] = address_of(blocks[2] + 2);
	blocks[2][1] = address_of(blocks[3]);
	// A child before its parent, and a cycle.
	blocks[5][1] = address_of(blocks[4]);
	blocks[6][1] = address_of(blocks[7]);
	blocks[7][1] = address_of(blocks[6]);
	// Just past the end, and from a device.
	globals[2] = address_of(blocks[8]) + BLOCK_SIZE;
	space.pages[DEVICE][0] = address_of(blocks[8]);
	// After the element count of new[].
	blocks[9][0] = 5;
	globals[3] = address_of(blocks[9] + 1);
	assert_kinds(&space, "rrppillilr");
	space_end(&space);
}

static void test_stacks(void)
{
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	uint64_t *stack = space.pages[STACK];
	stack[10] = address_of(new_block(&space));
	stack[100] = address_of(new_block(&space));
	uint64_t *descriptor = stack + 200;
	descriptor[0] = address_of(descriptor);
	descriptor[210] = address_of(stack);
	descriptor[211] = HEAP_PAGE_SIZE;
	descriptor[50] = address_of(new_block(&space));
	struct thread_snapshot thread = { .stack_pointer = address_of(stack + 50),
					  .stack_top = address_of(stack + 150),
					  .thread_pointer = address_of(descriptor) };
	space.snapshot.threads = &thread;
	space.snapshot.thread_count = 1;
	assert_kinds(&space, "lrr");
	thread.finished = true;
	assert_kinds(&space, "llr");
	// Joined, and on the list of cached stacks.
	descriptor[0x2d0 / 8] = UINT32_MAX;
	descriptor[0x2c0 / 8] = address_of(space.pages[GLOBALS]);
	space.pages[GLOBALS][1] = address_of(descriptor) + 0x2c0;
	assert_kinds(&space, "lll");
	descriptor[0] = 0; // The memory is no longer a stack.
	assert_kinds(&space, "rrr");
	space_end(&space);
}

static void test_thread_id_is_no_stack_address(void)
{
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	space.pages[STACK][0] = address_of(new_block(&space));
	uint64_t *stack = space.pages[GLOBALS];
	uint64_t *descriptor = stack + 200;
	descriptor[0] = address_of(descriptor);
	descriptor[0x2d0 / 8] = 4500;
	descriptor[0x2d8 / 8] = address_of(descriptor) + 0x2e0; // The empty list of robust mutexes.
	descriptor[210] = address_of(stack);
	descriptor[211] = HEAP_PAGE_SIZE;
	space.snapshot.threads =
		&(struct thread_snapshot){ .stack_pointer = address_of(stack + 50),
					   .thread_pointer = address_of(descriptor) };
	space.snapshot.thread_count = 1;
	assert_kinds(&space, "r");
	space_end(&space);
}

static void check_unseen_memory(enum process_origin origin, const char *expected)
{
	struct space space;
	space_begin(&space, origin);
	space.snapshot.allocator_memory_count = origin == ORIGIN_EXEC;
	space.pages[HEAP][WORDS - 1] = address_of(new_block(&space));
	uint64_t *freed = new_block(&space);
	freed[3] = address_of(new_block(&space));
	script_free(&space.script, script_site(&space.script, FREE, "release"), address_of(freed));
	assert_kinds(&space, expected);
	space_end(&space);
}

static void test_unseen_memory_is_a_root_only_after_attach(void)
{
	check_unseen_memory(ORIGIN_EXEC, "ll");
	check_unseen_memory(ORIGIN_ATTACH, "rl");
}

static void test_innermost_block_gets_the_pointer(void)
{
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	uint64_t *chunk = place(&space, MALLOC, space.pages[HEAP], 1024);
	uint64_t *forgotten = place(&space, POOL_ALLOC, chunk, 32);
	space.pages[GLOBALS][0] = address_of(place(&space, POOL_ALLOC, chunk + 8, 32));
	forgotten[1] = address_of(place(&space, POOL_ALLOC, chunk + 16, 32));
	assert_kinds(&space, "rlri");
	space_end(&space);
}

static void test_jemalloc_cache_needs_its_whole_shape(void)
{
	enum { ENTRIES = 24, INDEXED = 3, EVICTED = 20 };
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	struct scanner *scanner = scanner_new(&space.snapshot);
	// At the very start of a mapping.
	uint64_t(*cache)[2] = (void *)space.pages[STACK];
	for (size_t i = 0; i < ENTRIES; i++)
		cache[i][0] = 1;
	cache[INDEXED][0] = cache[EVICTED][0] = (uint64_t)INDEXED * JEMALLOC_KEY_ALIGNMENT;
	cache[INDEXED][1] = cache[EVICTED][1] = address_of(space.pages[HEAP]);
	g_assert_true(is_jemalloc_key(&space.snapshot, scanner, address_of(cache[INDEXED])));
	g_assert_true(is_jemalloc_key(&space.snapshot, scanner, address_of(cache[EVICTED])));
	g_assert_false(is_jemalloc_key(&space.snapshot, scanner, address_of(cache[ENTRIES])));
	cache[INDEXED][0] += JEMALLOC_KEY_ALIGNMENT;
	g_assert_false(is_jemalloc_key(&space.snapshot, scanner, address_of(cache[INDEXED])));
	scanner_free(scanner);
	space_end(&space);
}

// The bins begin 112 bytes into an arena up to glibc 2.42, and 24 bytes into it since.
static void check_arena(size_t head_words, bool has_others)
{
	enum { BIN_WORDS = 254, NEXT = BIN_WORDS + 2 };
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	uint64_t *reserved = mmap(NULL, 2UL * ARENA_HEAP_SIZE, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint64_t *arenas[] = { space.pages[GLOBALS] + 20,
			       reserved + -address_of(reserved) % ARENA_HEAP_SIZE / 8 + 6 };
	for (size_t i = 0; i < G_N_ELEMENTS(arenas); i++) {
		uint64_t *bins = arenas[i] + head_words;
		for (size_t k = 0; k < BIN_WORDS; k++)
			bins[k] = address_of(bins + k / 2 * 2) - CHUNK_HEADER_BYTES;
		bins[NEXT] = address_of(arenas[has_others ? !i : i]);
	}
	space.snapshot.mappings = &(struct mapping){ .end = UINT64_MAX, .name = "" };
	space.snapshot.mapping_count = 1;
	struct scanner *scanner = scanner_new(&space.snapshot);
	g_autoptr(GArray) found = ranges_new();
	add_main_arena(scanner,
		       (struct range){ space.mappings[GLOBALS].start, space.mappings[GLOBALS].end },
		       found);
	g_assert_cmpuint(found->len, ==, 1);
	g_assert_cmphex(range_at(found, 0).start, ==, address_of(arenas[0]));
	g_assert_cmphex(range_at(found, 0).end, ==,
			address_of(arenas[0] + head_words + BIN_WORDS - 2));
	scanner_free(scanner);
	munmap(reserved, 2UL * ARENA_HEAP_SIZE);
	space_end(&space);
}

static void test_main_arena_of_every_layout(void)
{
	for (int has_others = 0; has_others < 2; has_others++) {
		check_arena(112 / 8, has_others);
		check_arena(24 / 8, has_others);
	}
}

static void test_unreadable_memory_fails(void)
{
	struct space space;
	space_begin(&space, ORIGIN_EXEC);
	new_block(&space);
	struct snapshot broken = space.snapshot;
	broken.memory_fd = -1;
	struct verdict verdict;
	g_autoptr(GError) error = NULL;
	g_assert_false(leak_check(space.script.model, 0, &broken, &verdict, &error));
	g_assert_true(g_str_has_prefix(error->message, "cannot read"));
	space_end(&space);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/leak-check/kinds", test_kinds);
	g_test_add_func("/leak-check/stacks", test_stacks);
	g_test_add_func("/leak-check/thread-id", test_thread_id_is_no_stack_address);
	g_test_add_func("/leak-check/unseen-memory",
			test_unseen_memory_is_a_root_only_after_attach);
	g_test_add_func("/leak-check/innermost-block", test_innermost_block_gets_the_pointer);
	g_test_add_func("/leak-check/jemalloc-cache", test_jemalloc_cache_needs_its_whole_shape);
	g_test_add_func("/leak-check/main-arena", test_main_arena_of_every_layout);
	g_test_add_func("/leak-check/unreadable-memory", test_unreadable_memory_fails);
	return g_test_run();
}
