// Arrays take their capacity from malloc_usable_size(), so pointers lie past the requested sizes.
// Only the 30 blocks of 7 bytes are lost.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { ARRAYS = 30 };

static char **volatile arrays[ARRAYS];

static void fill(size_t index)
{
	char **names = arrays[index] = malloc((index + 1) * sizeof(*names));
	size_t count = malloc_usable_size(names) / sizeof(*names);
	memset(names, 0, count * sizeof(*names));
	names[count - 1] = strdup("last");
}

__attribute__((noinline)) static void lose(void)
{
	char *volatile *table = malloc(3 * sizeof(*table));
	table[2] = malloc(7);
	free((void *)table);
}

int main(void)
{
	for (size_t i = 0; i < ARRAYS; i++) {
		lose();
		fill(i);
	}
	return 0;
}
