// Uses TBB's scalable allocator and its pools.
#define TBB_PREVIEW_MEMORY_POOL 1
#include <tbb/memory_pool.h>
#include <tbb/scalable_allocator.h>

#include "tests/programs/allocators/allocators.h"

using Pool = tbb::memory_pool<std::allocator<char>>;

static Pool *volatile kept_pool;

static void fill(Pool &pool)
{
	for (int i = 0; i < 50; i++)
		held = pool.malloc(100);
	pool.free(pool.realloc(held, 5000));
}

int main()
{
	scalable_free(scalable_malloc(8));
	scalable_aligned_free(scalable_aligned_malloc(8, 64));
	{
		Pool pool;
		fill(pool);
		pool.recycle();
		fill(pool);
	}
	kept_pool = new Pool;
	LEAK(29, kept_pool->malloc(29));
	LEAK(30, scalable_malloc(30));
	LEAK(31, scalable_calloc(31, 1));
	LEAK(320, scalable_realloc(scalable_malloc(8), 320));
	LEAK(33, scalable_aligned_malloc(33, 64));
	LEAK(340, scalable_aligned_realloc(scalable_aligned_malloc(8, 64), 340, 64));
}
