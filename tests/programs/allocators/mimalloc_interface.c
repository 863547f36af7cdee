// Uses mimalloc's ways to get, resize and free a block, and its heaps.
#include <mimalloc.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "tests/programs/allocators/allocators.h"

static void **volatile table;

static void leak_each_way(void)
{
	mi_heap_t *heap = mi_heap_new();
	LEAK(1000, mi_heap_malloc(heap, 1000));
	LEAK(24, mi_heap_zalloc(heap, 24));
	LEAK(35, mi_heap_calloc(heap, 5, 7));
	LEAK(36, mi_heap_mallocn(heap, 4, 9));
	LEAK(37, mi_heap_malloc_aligned(heap, 37, 64));
	LEAK(38, mi_heap_realloc(heap, mi_heap_malloc(heap, 8), 38));
	LEAK(39, mi_heap_recalloc(heap, NULL, 3, 13));
	LEAK(6, mi_heap_strdup(heap, "short"));
	LEAK(10, mi_strdup("nine char"));
	LEAK(5, mi_strndup("nine char", 4));
	LEAK(2, mi_realpath("/.", NULL));
	LEAK(40, mi_malloc_aligned_at(40, 32, 16));
	LEAK(41, mi_reallocf(mi_malloc(8), 41));
	LEAK(42, mi_aligned_recalloc(NULL, 6, 7, 32));
	LEAK(43, mi_new_reallocn(NULL, 43, 1));
	LEAK(44, mi_new_aligned_nothrow(44, 64));
	LEAK(48, mi_expand(mi_malloc(45), 48));
	void *block = NULL;
	LEAK(50, mi_reallocarr(&block, 5, 10) ? NULL : block);
	*(void *volatile *)&block = NULL;

	char buffer[4096], *value;
	mi_heap_realpath(heap, "/.", buffer);
	CHECK(mi_dupenv_s(&value, NULL, "PATH") == 0 && !strcmp(value, getenv("PATH")));
	mi_free(value);
	CHECK(!mi_reallocf(mi_malloc(8), PTRDIFF_MAX));
}

// The tracer clears what looks like a pointer in a new block, but a string is the program's.
static void copy_text_that_looks_like_a_pointer(void)
{
	char *copy = mi_strdup("12345678abcdef");
	CHECK(!strcmp(copy, "12345678abcdef"));
	mi_free(copy);
}

static void hold_blocks_in_a_heaps_block(void)
{
	table = mi_heap_malloc(mi_heap_new(), 100 * sizeof(void *));
	for (int i = 0; i < 100; i++)
		table[i] = mi_malloc(50);
}

static void reuse_addresses(void)
{
	for (int i = 0; i < 300; i++) {
		mi_free(mi_malloc(10));
		mi_free(mi_strdup("nine char"));
	}
}

static void destroy_heaps(void)
{
	mi_heap_t *deleted = mi_heap_new();
	void *survivor = mi_heap_malloc(deleted, 70);
	mi_heap_delete(deleted);
	for (int turn = 0; turn < 3; turn++) {
		mi_heap_t *heap = mi_heap_new();
		for (int i = 0; i < 20; i++)
			held = mi_heap_malloc(heap, 100);
		mi_free(held);
// Version 3.2 renamed a thread's heap.
#if MI_MALLOC_VERSION < 3200 || MI_MALLOC_VERSION / 10000 == 2
		mi_heap_t *previous = mi_heap_set_default(heap);
		held = mi_malloc(200);
		mi_heap_set_default(previous);
#else
		mi_theap_t *previous = mi_theap_set_default(mi_heap_theap(heap));
		held = mi_malloc(200);
		mi_theap_set_default(previous);
#endif
		mi_heap_destroy(heap);
	}
	mi_free(survivor);
	LEAK(71, mi_malloc(71));
}

static void *leave_a_heap(void *unused)
{
	mi_free(mi_heap_malloc(mi_heap_new(), 8));
	return unused;
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, leave_a_heap, NULL);
	pthread_join(thread, NULL);
	copy_text_that_looks_like_a_pointer();
	hold_blocks_in_a_heaps_block();
	reuse_addresses();
	destroy_heaps();
	leak_each_way();
}
