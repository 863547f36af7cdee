// Large blocks take their counters in groups of pages. They are used here in turn at one address,
// with a pool inside one, and read once more after each free, which must not count.
#include <malloc.h>
#include <stdlib.h>

enum { PAGE = 4096, PAGES = 2500, ROUNDS = 3 };

__attribute__((noipa)) static void touch(volatile char *block, size_t pages)
{
	for (size_t page = 0; page < pages; page++)
		block[page * PAGE + 64] = 1;
}

__attribute__((noipa)) static void read_stale(volatile char *block)
{
	for (size_t page = 0; page < PAGES; page++)
		(void)block[page * PAGE + 64];
}

__attribute__((noipa)) static char *first_site(size_t pages)
{
	char *volatile block = malloc(pages * PAGE);
	return block;
}

__attribute__((noipa)) static char *second_site(size_t pages)
{
	char *volatile block = malloc(pages * PAGE);
	return block;
}

static char *chunk;

__attribute__((noipa)) void *carve(size_t size)
{
	static size_t used = 100 * (size_t)PAGE;
	used += size;
	return chunk + used;
}

__attribute__((noipa)) static void use_pool(void)
{
	for (int i = 0; i < 4; i++)
		touch(carve(PAGE), 1);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): the stale reads are the point.
int main(void)
{
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	for (int round = 0; round < ROUNDS; round++) {
		char *volatile block = first_site(PAGES);
		touch(block, PAGES);
		free(block);
		read_stale(block);
		block = second_site(PAGES / 2 + round);
		touch(block, PAGES / 2);
		free(block);
		read_stale(block);
	}
	char *volatile outer = chunk = first_site(PAGES);
	use_pool();
	free(chunk);
	read_stale(outer);
	return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
