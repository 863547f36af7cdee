// A pool with no header: its first object lies at the very start of its chunk. One pool is freed
// whole, and the next is kept but loses an object.
#include <stdlib.h>

static char *chunk;
static size_t used;
static void *volatile held;

__attribute__((noipa)) void *pool_take(size_t size)
{
	if (!chunk)
		chunk = malloc(4096);
	used += size;
	return chunk + used - size;
}

int main(void)
{
	for (int i = 0; i < 10; i++)
		held = pool_take(32);
	free(chunk);
	chunk = NULL;
	used = 0;
	held = pool_take(48);
	held = pool_take(64);
	held = NULL;
}
