// Blocks on multiples of a gigabyte, which jemalloc keeps in TLS as the keys of a cache.
#include <stdint.h>
#include <stdlib.h>

static __thread void *volatile kept;

// Avoids multiples of 4 GiB: any pointer on the stack becomes one when an int of 0 is stored over
// it.
static __attribute__((noinline)) void *aligned_block(size_t size)
{
	void *block;
	if (posix_memalign(&block, 1 << 30, size))
		abort();
	if ((uint32_t)(uintptr_t)block)
		return block;
	void *other = aligned_block(size);
	free(block);
	return other;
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
