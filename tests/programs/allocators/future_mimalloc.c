// Stands in for a later mimalloc, which has a function that its description lacks.
#include <stddef.h>

static _Alignas(16) char memory[4096];
static size_t used;
static void *volatile held;

__attribute__((noipa)) void *mi_malloc(size_t size)
{
	return memory + (used += (size + 15) & -16);
}

__attribute__((noipa)) void *mi_invented_alloc(size_t size)
{
	return memory + (used += 2 * size);
}

__attribute__((noipa)) void mi_stats_invented(void)
{
}

int main(void)
{
	held = mi_malloc(16);
	mi_stats_invented();
#ifdef USES_IT
	mi_invented_alloc(16);
#endif
}
