// The tracer clears what looks like a pointer in the undefined part of a new block, and nothing
// else: no other leftover, none of what realloc passes on, and no page that is still untouched.
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, FRESH_PAGES = 64 };

static int clears_only_pointers(size_t words)
{
	volatile uintptr_t *block = malloc(words * 8);
	void *fence = malloc(8);
	for (size_t i = 0; i < words; i++)
		block[i] = i % 2 ? 0x91 : (uintptr_t)block;
	free((void *)block);
	block = malloc(words * 8);
	for (size_t i = 4; i < words - 1; i++) {
		if (block[i] != (i % 2 ? 0x91 : 0))
			return 0;
	}
	return fence != NULL;
}

// The third pointer lies beyond the size that was asked for, but within the usable size.
static int realloc_keeps_pointers(void)
{
	void **block = malloc(16), *target = malloc(8);
	block[0] = block[1] = block[2] = target;
	block = realloc(block, 5000);
	return block[0] == target && block[1] == target && block[2] == target;
}

static int leaves_fresh_pages(void)
{
	unsigned char resident[FRESH_PAGES - 2];
	char *block = malloc(FRESH_PAGES * PAGE);
	int count =
		mincore(block + PAGE - (uintptr_t)block % PAGE, sizeof(resident) * PAGE, resident);
	for (size_t i = 0; i < sizeof(resident); i++)
		count += resident[i] & 1;
	return count == 0;
}

int main(void)
{
	return !clears_only_pointers(8) | !clears_only_pointers(3000) << 1 |
	       !realloc_keeps_pointers() << 2 | !leaves_fresh_pages() << 3;
}
