// Allocates through a helper, from two parts of a program, for --focus and --hide.
#include <stdlib.h>

#define NOINLINE __attribute__((noinline)) static

void *volatile kept[8];

NOINLINE void keep_new(int slot, size_t size)
{
	kept[slot] = malloc(size); // helper
	*(volatile char *)kept[slot] = 1;
}

NOINLINE void load_images(void)
{
	keep_new(0, 90000); // images
	kept[7] = NULL;
}

NOINLINE void load_fonts(void)
{
	keep_new(1, 10000); // fonts
	kept[7] = NULL;
}

NOINLINE void lose(void)
{
	kept[2] = malloc(100); // leak
	kept[2] = NULL;
}

int main(void)
{
	load_images();
	load_fonts();
#pragma GCC unroll 5
	for (int i = 0; i < 5; i++)
		lose();
	return 0;
}
