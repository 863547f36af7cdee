// Frees one block in each of C23's ways, and one of them twice from the same line.
#include <stdlib.h>

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

static volatile int turns = 2;

int main(void)
{
	free(malloc(1));
	free_sized(malloc(2), 2);
	free_aligned_sized(malloc(3), 1, 3);
	void *volatile block = malloc(4);
	for (int i = 0; i < turns; i++)
		free(block);
}
