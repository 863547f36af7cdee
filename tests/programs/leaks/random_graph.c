// Builds the graph of blocks that its argument seeds, and prints it: first the blocks that the
// roots point to, and then for each block its maker, its size and the blocks that it points to.
// flags: -O0
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS = 300, MAKERS = 3, MOST_EDGES = 4, NEIGHBOURHOOD = 8 };

void *root_0, *root_1, *root_2;
static uintptr_t disguised[BLOCKS];

static void *make_0(size_t size)
{
	return calloc(1, size);
}

static void *make_1(size_t size)
{
	return calloc(1, size);
}

static void *make_2(size_t size)
{
	return calloc(1, size);
}

static void **block(long index)
{
	return (void **)~disguised[index];
}

static void build(void)
{
	static void *(*const makers[MAKERS])(size_t) = { make_0, make_1, make_2 };
	static long chosen[BLOCKS];
	for (long i = 0; i < BLOCKS; i++) {
		chosen[i] = random() % 16 ? 1 + random() % 2 : 0;
		disguised[i] = ~(uintptr_t)makers[chosen[i]](100 + i);
	}
	void **roots[] = { &root_0, &root_1, &root_2 };
	for (int i = 0; i < 3; i++) {
		long target = random() % (4 * NEIGHBOURHOOD);
		*roots[i] = block(target);
		printf("%ld ", target);
	}
	for (long i = 0; i < BLOCKS; i++) {
		printf("\n%ld %ld", chosen[i], 100 + i);
		for (long edge = random() % MOST_EDGES; edge--;) {
			long target = (i + BLOCKS + random() % NEIGHBOURHOOD - NEIGHBOURHOOD / 2) %
				      BLOCKS;
			block(i)[edge] = block(target);
			printf(" %ld", target);
		}
	}
}

int main(int argc, char **argv)
{
	srandom(strtoul(argv[argc - 1], NULL, 10) + 1);
	build();
	return 0;
}
