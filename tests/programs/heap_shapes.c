// Gives the HTML report something of each shape: one line with two callers, a deep stack, a rare
// call and a lost structure. From "before" to "after", some of its figures rise and some fall.
// flags: -fno-inline -fno-optimize-sibling-calls
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

static volatile char *index_buffer, *cache_buffer;
static void *volatile sink;

void *make_buffer(size_t size)
{
	return malloc(size);
}

void load_index(size_t size)
{
	index_buffer = make_buffer(size);
}

void load_cache(size_t size)
{
	cache_buffer = make_buffer(size);
}

void deepest(void)
{
	for (int i = 0; i < 1000; i++)
		free(malloc(16));
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is the point.
void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		deepest();
}

void churn(int count)
{
	while (count--)
		free(malloc(32));
}

void rare_call(void)
{
	free(malloc(1));
}

void lose_list(int length)
{
	for (volatile int i = 0; i < length; i++) {
		void **node = calloc(1, 40);
		*node = sink;
		sink = node;
	}
	sink = NULL;
}

int main(int count, char **arguments)
{
	int after = strcmp(arguments[count - 1], "after") == 0;
	void *scratch = malloc(after ? KIB : 300 * KIB);
	load_index(after ? 2 * MIB : KIB);
	load_cache(MIB);
	for (int i = 0; i < (after ? 12000000 : 1000); i++)
		index_buffer[0] = 1;
	for (int i = 0; i < 5000; i++)
		(void)cache_buffer[0];
	descend(200);
	churn(after ? 2000 : 3000);
	rare_call();
	lose_list(after ? 9 : 2);
	puts("done");
	free(scratch);
	return 0;
}
