// Stands in for allocators that Debian does not package: the jemalloc of Redis 8, and Google's
// TCMalloc. Their functions have the real ones' names and signatures, and call nothing else.
#include "tests/programs/allocators/allocators.h"

#define ENTRY_POINT __attribute__((noipa))

struct sized_pointer {
	void *block;
	size_t capacity;
};

static _Alignas(16) char memory[1 << 16];
static size_t used;

static struct sized_pointer take(size_t size)
{
	size_t capacity = (size + 15) & -16;
	used += capacity + 16;
	return (struct sized_pointer){ memory + used - capacity, capacity };
}

ENTRY_POINT void *je_malloc_with_usize(size_t size, size_t *usable)
{
	*usable = size;
	return take(size).block;
}

ENTRY_POINT void *je_calloc_with_usize(size_t count, size_t size, size_t *usable)
{
	*usable = count * size;
	return take(count * size).block;
}

ENTRY_POINT void *je_realloc_with_usize(void *block, size_t size, size_t *old, size_t *usable)
{
	*old = *usable = size;
	return take(size).block;
}

ENTRY_POINT void je_free_with_usize(void *block, size_t *usable)
{
	*usable = block != NULL;
}

ENTRY_POINT struct sized_pointer alloc_at_least(size_t size)
{
	return take(size);
}

ENTRY_POINT struct sized_pointer aligned_alloc_at_least(size_t alignment, size_t size)
{
	return take(size);
}

ENTRY_POINT struct sized_pointer size_returning_new(size_t size) __asm__("__size_returning_new");
struct sized_pointer size_returning_new(size_t size)
{
	return take(size + 16);
}

ENTRY_POINT void *new_with_hint(size_t size, char hint) __asm__("_Znwm12__hot_cold_t");
void *new_with_hint(size_t size, char hint)
{
	return take(size).block;
}

int main(void)
{
	size_t usable;
	je_free_with_usize(je_malloc_with_usize(8, &usable), &usable);
	LEAK(30, je_malloc_with_usize(30, &usable));
	LEAK(35, je_calloc_with_usize(5, 7, &usable));
	LEAK(36, je_realloc_with_usize(je_malloc_with_usize(8, &usable), 36, &usable, &usable));
	LEAK(48, alloc_at_least(37).block);
	LEAK(64, aligned_alloc_at_least(16, 50).block);
	LEAK(96, size_returning_new(70).block);
	LEAK(71, new_with_hint(71, 1));
}
