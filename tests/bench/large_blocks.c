// usage: large_blocks SIZE PAIRS
// Allocates and frees a large block again and again, and touches only its first and last byte.
#include <stdlib.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	size_t size = strtoul(argv[1], NULL, 10);

	for (size_t left = strtoul(argv[2], NULL, 10); left > 0; left--) {
		volatile char *block = malloc(size);

		if (!block)
			abort();
		block[0] = block[size - 1] = 1;
		free((void *)block);
	}
	return 0;
}
