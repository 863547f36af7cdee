// Loses as many blocks in first() and in second() as its two arguments say, and exits with 3.
#include <stdlib.h>

static void *volatile sink;

__attribute__((noinline)) void first(void)
{
	sink = malloc(1000);
	sink = NULL;
}

__attribute__((noinline)) void second(void)
{
	sink = malloc(24);
	sink = NULL;
}

int main(int count, char **arguments)
{
	for (int i = atoi(arguments[1]); i > 0; i--)
		first();
	for (int i = atoi(arguments[count - 1]); i > 0; i--)
		second();
	return 3;
}
