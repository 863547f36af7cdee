// Stands in for the malloc of glibc 2.43, under the name of a system library. A thread's first free
// sets up its cache and then jumps to free again, and the sized frees jump to it too.
#include <stddef.h>

static _Alignas(16) char memory[1 << 20];
static size_t used;
static void *cache;
static volatile int has_cache;

void inner_free(void *block) __attribute__((alias("free"), visibility("hidden")));

void *malloc(size_t size)
{
	used += (size + 31) & -16;
	return memory + used - ((size + 15) & -16);
}

__attribute__((noipa)) static void set_up_and_free(void *block)
{
	has_cache = 1;
	inner_free(block);
}

__attribute__((noipa)) void free(void *ptr)
{
	if (has_cache)
		cache = ptr;
	else
		set_up_and_free(ptr);
}

void free_sized(void *block, size_t size)
{
	free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	inner_free(block);
}
