// Blocks on multiples of a gigabyte, which jemalloc keeps in TLS as the keys of a cache.
#include <stdlib.h>

static __thread void *volatile kept;

static inline __attribute__((always_inline)) void *aligned_block(size_t size)
{
	void *block;
	if (posix_memalign(&block, 1 << 30, size))
		abort();
	return block;
}

static __attribute__((noinline)) void lose(void)
{
	for (int i = 0; i < 3; i++)
		kept = aligned_block(100);
}

static __attribute__((noinline)) void keep(void)
{
	kept = aligned_block(200);
}

int main(void)
{
	lose();
	keep();
	return 0;
}
