// Blocks that the program holds only by pointers into their middle. Those of the `keep` functions
// follow a rule. Those of scatter() do not, and are possibly lost.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 20 };

struct link {
	struct link *next;
};

struct item {
	long payload[5];
	struct link link;
	char *name;
};

static char *volatile pointers[3][COUNT];
static struct link *volatile list;

__attribute__((noinline)) static void keep_after_header(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		char *block = calloc(1, 30 + i);
		pointers[0][i] = block + 12;
	}
}

__attribute__((noinline)) static void keep_by_link(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		struct item *item = calloc(1, sizeof(*item));
		item->name = calloc(1, 10);
		item->link.next = list;
		list = &item->link;
	}
}

// As Redis lays out a string: its length and capacity, and a byte that tells their width.
__attribute__((noinline)) static void keep_sds(void)
{
	static const size_t lengths[] = { 1, 4, 31, 32, 255, 256, 70000 };
	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
		size_t length = lengths[i];
		size_t type = (length >= 32) + (length >= 256) + (length >= 65536),
		       width = 1 << type >> 1;
		char *block = calloc(1, 2 * width + length + 2);
		memcpy(block, &length, width);
		memcpy(block + width, &length, width);
		block[2 * width] = (char)(type ? type : length << 3);
		pointers[1][i] = memset(block + 2 * width + 1, 'x', length);
	}
}

__attribute__((noinline)) static void scatter(void)
{
	for (size_t i = 0; i < COUNT; i++)
		pointers[2][i] = (char *)memset(malloc(100), 'x', 100) + 1 + i / 4;
}

int main(void)
{
	keep_after_header();
	keep_by_link();
	keep_sds();
	scatter();
	return 0;
}
