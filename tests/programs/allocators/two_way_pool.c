// A pool whose state lies behind a pointer, with two functions that take blocks from it.
#include <stddef.h>

struct pool {
	size_t used;
	_Alignas(16) char memory[4096];
};

static struct pool storage;
static struct pool *volatile pool = &storage;
static void *volatile held;

__attribute__((noipa)) void *pool_take(size_t size)
{
	pool->used += size;
	return pool->memory + pool->used - size;
}

__attribute__((noipa)) void *pool_take_pair(size_t size)
{
	pool->used += 2 * size;
	return pool->memory + pool->used - 2 * size;
}

int main(void)
{
	pool_take_pair(16);
	held = pool_take(16);
}
