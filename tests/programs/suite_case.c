// One case of a test suite. Those whose argument holds "leaky" lose a block on the same line.
#include <stdlib.h>
#include <string.h>

void *volatile block;

int main(int argc, char **argv)
{
	block = malloc(100);
	free(block);
	if (argc > 1 && strstr(argv[1], "leaky"))
		block = strdup(argv[1]); // leak
	block = NULL;
	return 0;
}
